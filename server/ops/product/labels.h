/* Names for the axes of some factors and of their result, as an einsum equation gives them. */
#pragma once

#include "graph/step.h"

/* Labels below LABEL_LETTER_COUNT are A-Z then a-z. The rest are broadcast axes, counted from the last. */
enum { LABEL_LETTER_COUNT = 52, LABEL_COUNT = LABEL_LETTER_COUNT + VIEW_MAX_AXES };
#define LABEL_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* One tensor's axes, in order. */
struct term {
    int rank;
    uint8_t labels[VIEW_MAX_AXES];
};

struct labelling {
    int factor_count; /* at least two */
    struct term inputs[MAX_FACTORS], output;
};

/* Appends the labels that '...' has when it stands for `count` axes. */
static inline void term_append_broadcast(struct term *term, int count)
{
    for (int from_last = count - 1; from_last >= 0; from_last--)
        term->labels[term->rank++] = (uint8_t)(LABEL_LETTER_COUNT + from_last);
}
