/* Operands for the exact cases of docs/api.md. A line is a row of a or a column of b. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct exact_place {
    int side; /* 0 for one operand, and 1 for the other */
    int64_t line, p, k;
    bool is_imaginary;
};

/* Of a real number in the operand's type, as float.h counts them. */
struct exact_format {
    int precision_bits, min_exponent, max_exponent;
};

struct exact_case {
    const char *name;
    /* The same for the same arguments. It is exact in the format. */
    double (*value)(struct exact_place place, struct exact_format format);
    bool suits_any_recipe; /* none may ask for precision=ieee */
};

/* They hold for k from 8 to 2^15, and end with one that has no name. */
extern const struct exact_case exact_cases[];
