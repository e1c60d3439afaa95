/* A request while it is being read: what every body format fills in. */
#pragma once

#include "wire/request/named_inputs.h"
#include "wire/request/options.h"
#include "wire/text/buffer.h"

struct draft {
    enum decoder_goal goal;
    struct allocator *allocator;
    blob_grower *grow;
    struct matrix_source matrices;
    int64_t content_length, max_body_bytes;
    int64_t received_bytes; /* before the piece that is being fed */
    int64_t text_bytes;     /* set aside to be parsed */
    bool is_form;           /* by its Content-Type, which curl -d gives to anything */
    bool is_json, is_csv;   /* likewise; they matter only for a lone number */
    bool is_octets;         /* application/octet-stream */
    bool needs_worker;      /* there is a file to unpack */
    bool has_binary_file, has_archive;
    struct named_arrays arrays_to_store; /* a PUT's, in place of its one operand */
    struct options options;
    struct source *sources; /* by operand */
    int source_count;
    int listed_count; /* of those that came as `operands` */
    bool is_listed;   /* it is one of a request's steps */
    /* For DECODE_STEPS. The list is a member of a JSON body, or a text of its own that is parsed last. */
    struct named_inputs inputs;
    struct json document;
    const cJSON *steps;
    struct buffer steps_text;
    struct source out;
};

/* Few operations take more than a, b and c, and other requests should not pay for clearing the rest. */
int draft_source_count(const struct operation *operation);

/* For a zeroed draft, and that many zeroed sources that outlive it. */
void draft_init(struct draft *draft, const struct decoder_setup *setup, struct source *sources);
void draft_release(struct draft *draft);

/* The operand that a key names on this route, or NULL. */
struct source *draft_source(struct draft *draft, struct text key);

/* How many factors the operation takes, by the options so far. */
bool draft_count_factors(const struct draft *draft, int *count, struct error *err);

/* The first operand of this route that has not been given, or NULL. */
struct source *draft_next_source(struct draft *draft);

/* The array that a multipart part of that name gives, or NULL for a part that draft_set() will take. */
bool draft_begin_part(struct draft *draft, struct text name, struct source **source, struct error *err);

/* An option, or an operand as the name of a stored matrix. */
bool draft_set(struct draft *draft, struct text key, struct text value, enum option_origin origin, struct error *err);

/* A member of a JSON object: an option or an operand. */
bool draft_set_json(struct draft *draft, const struct json *json, const cJSON *member, struct error *err);

/* Fails if the body may not go on for that many bytes. */
bool draft_check_piece(const struct draft *draft, size_t size_bytes, struct error *err);

/* Fails if the body may not hold that much text in all. */
bool draft_check_text(const struct draft *draft, int64_t text_bytes, struct error *err);

/* Appends to a buffer that may come to hold much of the body. */
bool draft_set_aside(struct draft *draft, struct buffer *buffer, struct text text, struct error *err);

/* Where binary data goes as it arrives. */
struct filler {
    char *at;
    size_t missing_bytes;
};

/* Gives the source a blob for `view`, unless the rest of the body cannot fill one, and points the filler at it. */
bool draft_expect_bytes(struct draft *draft, struct source *source, struct view view, struct filler *filler,
                        struct error *err);

/* Copies as much of the input as is missing. */
void filler_take(struct filler *filler, struct text *input);
