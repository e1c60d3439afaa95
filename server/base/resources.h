/* What this process may use of the machine, within any container's limits. Each call reads files: keep the answer. */
#pragma once

#include <stdint.h>

int64_t usable_memory_bytes(void);

/* The cores in the affinity mask, or the CPU quota rounded up if that is less. At least 1. */
int usable_core_count(void);

enum resource { RESOURCE_MEMORY_BYTES, RESOURCE_CORES };

/* The tightest limit of this process's cgroups (v1 or v2) and their ancestors, or INT64_MAX if there is none. The paths
   are normally /proc/self/cgroup and /sys/fs/cgroup. */
int64_t cgroup_limit(enum resource resource, const char *membership_path, const char *mount_path);
