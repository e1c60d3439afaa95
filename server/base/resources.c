#include "base/resources.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"

#define MEMBERSHIP_PATH "/proc/self/cgroup"
#define MOUNT_PATH "/sys/fs/cgroup"

/* Reads the given word of a cgroup's file as a number. A missing file, "max" and -1 all give zero. */
static int64_t read_number(const char *folder, const char *file_name, int word)
{
    char path[PATH_MAX], text[64];
    FILE *file = snprintf(path, sizeof path, "%s/%s", folder, file_name) < (int)sizeof path ? fopen(path, "re") : NULL;
    if (!file)
        return 0;
    char *rest = fgets(text, sizeof text, file);
    fclose(file);
    for (; word > 0; word--)
        strsep(&rest, " ");
    return rest ? max_i64(strtoll(rest, NULL, 10), 0) : 0;
}

/* Returns zero if the group sets no limit. */
static int64_t limit_of_group(enum resource resource, const char *folder, bool is_v2)
{
    if (resource == RESOURCE_MEMORY_BYTES)
        return read_number(folder, is_v2 ? "memory.max" : "memory.limit_in_bytes", 0);
    int64_t quota_us = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    int64_t period_us = is_v2 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    return period_us > 0 ? divide_up(quota_us, period_us) : 0;
}

/* The limits of a cgroup's ancestors apply too. Walking up also finds the limit of a container whose own group is
   mounted as the root. `hierarchy` is a folder under the mount for cgroup v1, and empty for v2. */
static int64_t least_limit_upwards(enum resource resource, const char *mount_path, const char *hierarchy, char *group)
{
    int64_t least = INT64_MAX;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        char folder[PATH_MAX];
        bool fits = snprintf(folder, sizeof folder, "%s/%s%s", mount_path, hierarchy, group) < (int)sizeof folder;
        int64_t limit = fits ? limit_of_group(resource, folder, !*hierarchy) : 0;
        if (limit > 0)
            least = min_i64(least, limit);
    }
    return least;
}

/* A line is ID:CONTROLLERS:GROUP, where v2 lists no controllers. */
static int64_t limit_of_membership(enum resource resource, char *line, const char *mount_path)
{
    const char *controller = resource == RESOURCE_CORES ? "cpu" : "memory";
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    char *group = strsep(&line, "\n");
    if (!group)
        return INT64_MAX;
    if (!*controllers)
        return least_limit_upwards(resource, mount_path, "", group);
    while (controllers)
        if (strcmp(strsep(&controllers, ","), controller) == 0)
            return least_limit_upwards(resource, mount_path, controller, group);
    return INT64_MAX;
}

int64_t cgroup_limit(enum resource resource, const char *membership_path, const char *mount_path)
{
    FILE *file = fopen(membership_path, "re");
    if (!file)
        return INT64_MAX;
    int64_t least = INT64_MAX;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file))
        least = min_i64(least, limit_of_membership(resource, line, mount_path));
    fclose(file);
    return least;
}

int64_t usable_memory_bytes(void)
{
    int64_t machine_bytes = saturating_mul(sysconf(_SC_PHYS_PAGES), sysconf(_SC_PAGESIZE));
    return min_i64(machine_bytes, cgroup_limit(RESOURCE_MEMORY_BYTES, MEMBERSHIP_PATH, MOUNT_PATH));
}

int usable_core_count(void)
{
    cpu_set_t allowed;
    int64_t count =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)max_i64(min_i64(count, cgroup_limit(RESOURCE_CORES, MEMBERSHIP_PATH, MOUNT_PATH)), 1);
}
