/* The kinds of request that the sweep runs through. */
#pragma once

#include "support/suite.h"

struct scenario {
    const char *name;
    /* True for the right answer, and false for a clean error. Anything else fails the test. */
    bool (*run)(const struct daemon *daemon);
    bool uses_device;
};

/* Ends with one whose name is NULL. The first is a plain .npy product. */
extern const struct scenario scenarios[];
