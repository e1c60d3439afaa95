/* The one table of settings, and how each kind of value is read. */
#pragma once

#include "base/log.h"
#include "engine/engine.h"
#include "http/net/settings.h"

enum config_action { CONFIG_SERVE, CONFIG_TUNE, CONFIG_CHECK, CONFIG_HELP, CONFIG_VERSION };

enum { CONFIG_MAX_SETTINGS = 48 };

struct config {
    enum config_action action;
    struct engine_settings engine;
    struct http_settings http;
    double drain_s;
    enum log_format log_format;
    char *texts[CONFIG_MAX_SETTINGS]; /* each setting as it was given; the strings above point into these */
};

enum setting_kind {
    SETTING_TEXT,
    SETTING_PATH,
    SETTING_SIZE,
    SETTING_COUNT,
    SETTING_NUMBER,
    SETTING_BOOLEAN,
    SETTING_LOG_FORMAT
};

struct setting {
    const char *name;
    enum setting_kind kind;
    size_t offset;            /* of its field in struct config */
    const char *default_text; /* NULL when there is none, or it is derived */
    double minimum, maximum;
    const char *help;
};

/* Ends with an entry whose name is NULL. */
extern const struct setting settings[];

/* In any letter case, with '-' for '_'. NULL if there is none. */
const struct setting *setting_find(const char *name, size_t length);

/* A text field borrows `text`. `source` says in an error where the value came from. */
bool setting_parse(const struct setting *setting, const char *text, const char *source, struct config *config,
                   struct error *err);
