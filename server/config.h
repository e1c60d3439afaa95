/* The daemon's settings, from flags, the environment and an INI file, in that order of precedence. */
#pragma once

#include <stdio.h>

#include "base/log.h"
#include "engine/engine.h"
#include "http/net/settings.h"

enum config_action { CONFIG_SERVE, CONFIG_TUNE, CONFIG_HELP, CONFIG_VERSION };

enum { CONFIG_MAX_SETTINGS = 48 };

struct config {
    enum config_action action;
    struct engine_settings engine;
    struct http_settings http;
    double drain_s;
    enum log_format log_format;
    char *texts[CONFIG_MAX_SETTINGS]; /* each setting as it was given; the strings above point into these */
};

/* Release the config whether or not this succeeds. */
bool config_load(struct config *config, int argc, char *const *argv, struct error *err);
void config_release(struct config *config);

void config_print_help(FILE *out);
