/* How an option is described, and the options that a step may take. wire/request/options.h adds a request's own. */
#pragma once

/* What an option's value may be, besides one of its words. */
enum syntax {
    SYNTAX_WORD,       /* nothing else */
    SYNTAX_FLAG,       /* 0 or 1. Its words begin with "false" and "true", and the name alone means true */
    SYNTAX_COMPLEX,    /* a number, or [re, im] */
    SYNTAX_POSITIVE,   /* a finite number above 0 */
    SYNTAX_RAW_SIZE,   /* a whole number from 0 up, in the query alone. Giving it makes the body a raw one */
    SYNTAX_COUNT,      /* a whole number from 1 up */
    SYNTAX_DTYPE,      /* the name of a type */
    SYNTAX_DEVICE,     /* a device's id */
    SYNTAX_WORK_GROUP, /* 16x16 */
    SYNTAX_RANGE,      /* 10:20 */
    SYNTAX_TEXT
};

struct option_rule {
    const char *name;
    const char *summary; /* one line, for /openapi.json */
    enum syntax syntax;
    const char *words[7]; /* each stands for its position in this list */
    const char *expected; /* for errors: "NAME must be ...". NULL where the syntax and the words say it all */
    /* The name of its schema in /openapi.json, where the syntax's own will not do. One with words is generated, and
       names an enum in generated clients. Any other is written out in http/assets/openapi.json. */
    const char *model;
};

enum { OWN_OPTION_MAX = 4, OWN_TEXT_MAX = 511 };

enum {
    OPTION_ALPHA,
    OPTION_BETA,
    OPTION_TRANS_A,
    OPTION_TRANS_B,
    OPTION_DTYPE,
    OPTION_OUT_DTYPE,
    OPTION_ACTIVATION,
    OPTION_TOP_K,
    OPTION_PRECISION,
    OPTION_KERNEL,
    OPTION_WORK_GROUP,
    OPTION_LAUNCH,
    OPTION_STORE,
    OPTION_TTL_S,
    OPTION_OWN, /* the first of those that an operation describes itself */
    STEP_OPTION_END = OPTION_OWN + OWN_OPTION_MAX
};

#define OPTION_BIT(option) (1U << (option))

/* Those that fill in a struct method. */
#define METHOD_OPTIONS                                                                                                 \
    (OPTION_BIT(OPTION_PRECISION) | OPTION_BIT(OPTION_KERNEL) | OPTION_BIT(OPTION_WORK_GROUP) |                        \
     OPTION_BIT(OPTION_LAUNCH))
