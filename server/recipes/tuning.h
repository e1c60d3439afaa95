/*
 * Tuning tables: INI files of speed factors. A section says which devices it is for, by any of `device`, `architecture`
 * and `vendor` or, with none of them, for all. Its other lines are RECIPE.TYPE = FACTOR.
 */
#pragma once

#include "base/error.h"
#include "recipes/target.h"

/* From the least specific to the most. Each factor comes from the most specific section that has it. */
enum tuning_scope { SCOPE_NONE, SCOPE_DEFAULT, SCOPE_VENDOR, SCOPE_ARCHITECTURE, SCOPE_DEVICE, SCOPE_END };

enum { TUNING_NAME_BYTES = 128 };

/* The factors that the tables give for one device. A zeroed struct has none. */
struct tuning {
    struct tuning_factor {
        float speed;
        enum tuning_scope scope;
    } factors[RECIPE_MAX_COUNT][DTYPE_COMPUTABLE_END];
    enum tuning_scope closest; /* of any section that was for the device */
};

/* Sets the target's speeds from the shipped tables, then from tuning_file, which overrides them. That may be NULL or
   absent; a damaged one is logged and ignored. */
void tuning_apply(struct target *target, const char *tuning_file);

/* Adds a table's factors. Recipes that this version lacks are passed over. An error names the line. */
bool tuning_parse(struct tuning *tuning, const struct device_caps *caps, const char *text, struct error *err);

/* The key of a scope from SCOPE_VENDOR up, and the device's value for it. */
const char *tuning_scope_key(enum tuning_scope scope);
void tuning_scope_value(enum tuning_scope scope, const struct device_caps *caps, char value[TUNING_NAME_BYTES]);
