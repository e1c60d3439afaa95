/* Shell commands that find the built programs first, and one daemon in MATMUL_URL. */
#pragma once

#include "support/suite.h"

struct shell {
    const char *folder; /* the working folder, empty at first */
    const char *url;
    bool is_terminal; /* standard output and error are one terminal, and both arrive in `out` */
};

struct outcome {
    int status;
    struct bytes out;
    const char *err;
};

struct shell shell_for(const struct daemon *daemon);

/* $PRINTED is a file with what the command has printed so far. */
struct outcome shell_run(struct shell shell, const char *command);

/* Fails unless the status is 0. Returns standard output. */
struct bytes shell_expect(struct shell shell, const char *command);

/* This status, `mention` on standard error, and nothing on standard output. */
void shell_expect_failure(struct shell shell, const char *command, int status, const char *mention);

void shell_save(struct shell shell, const char *name, struct bytes contents);
