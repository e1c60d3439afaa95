/* The cache of compiled programs on disk, one checksummed file each. Any failure here costs only a compilation. */
#pragma once

#include <stddef.h>

#include "launch/caps.h"

struct binary {
    char *bytes; /* from malloc; a NUL is the last of them, or follows it */
    size_t size_bytes;
};

uint64_t binary_cache_key(const char *source, const char *options, const struct device_caps *caps);

bool binary_cache_has(const char *cache_dir, uint64_t key);

/* False if the file is absent or damaged. */
bool binary_cache_read(const char *cache_dir, uint64_t key, struct binary *binary);

void binary_cache_write(const char *cache_dir, uint64_t key, const struct binary *binary);
