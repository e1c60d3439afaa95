/* What the engine's own files ask of an account. engine.h has the rest. */
#pragma once

#include "engine/inside.h"

/* too_large if a job could never have this much at once. */
bool account_could_ever_hold(const struct account *account, int64_t need_bytes, struct error *err);
