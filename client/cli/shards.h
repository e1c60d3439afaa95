/* `matmul put PREFIX FOLDER`: a model's safetensors shards. */
#pragma once

#include "matmul.h"

/* Stores each tensor as PREFIX.KEY, once every shard has been checked. A failure has been reported when it returns,
   with how much was stored. */
bool shards_put(struct matmul_client *client, const char *prefix, const char *folder, const char *const *options,
                bool shows_progress);
