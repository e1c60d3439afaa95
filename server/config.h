/* The daemon's settings, from flags, the environment and an INI file, in that order of precedence. */
#pragma once

#include <stdio.h>

#include "settings.h"

/* Release the config whether or not this succeeds. */
bool config_load(struct config *config, int argc, char *const *argv, struct error *err);
void config_release(struct config *config);

void config_print_help(FILE *out);
