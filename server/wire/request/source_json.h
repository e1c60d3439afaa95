/* The forms of a JSON operand: numbers, a name, or an object that describes data. */
#pragma once

#include "wire/request/source.h"

/* Takes a JSON operand. Its numbers are read later, so the document's text must stay. */
bool source_set_json(struct source *source, const struct json *json, const cJSON *value, struct allocator *allocator,
                     struct error *err);

bool source_set_shape(struct source *source, struct text shape, struct error *err);
