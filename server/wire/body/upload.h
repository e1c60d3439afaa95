/* A body, or one operand's part of it, that its first bytes show to be .npy files, another file or text. */
#pragma once

#include "wire/request/draft.h"
#include "wire/text/buffer.h"

enum upload_state { UPLOAD_SNIFFING, UPLOAD_HEADER, UPLOAD_DATA, UPLOAD_SURPLUS, UPLOAD_PACKED, UPLOAD_TEXT };

/* Start with the first three members set and the rest zeroed. */
struct upload {
    struct draft *draft;
    struct buffer *buffer; /* ends up holding all but .npy files */
    struct source *part;   /* NULL for a whole body, whose arrays fill the operands in order */
    enum upload_state state;
    struct source *filling; /* the latest .npy file's operand; NULL if there has been none */
    size_t header_bytes;
    struct filler filler;
    size_t surplus_bytes; /* after a file's data, counted for the error */
};

bool upload_feed(struct upload *upload, struct text input, struct error *err);
bool upload_end(struct upload *upload, struct error *err);
