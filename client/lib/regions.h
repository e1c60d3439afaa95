/* Memory shared with a daemon on this host. */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "matmul.h"
#include "sockets.h"

#pragma GCC visibility push(hidden)

enum { REGION_ID_LENGTH = 32, REGION_ALIGNMENT = 4096 };

/* Zeroed, it is closed. */
struct region {
    char *data;
    size_t size_bytes;
    char id[REGION_ID_LENGTH + 1]; /* empty if the memory is the program's alone */
    struct kept_socket connection; /* with an id: the region lives while this is open */
    pid_t owner;
    bool is_idle;    /* the daemon may take its pages */
    time_t filled_s; /* when a call last needed much of it */
    struct region *next;
};

/* The first three serve call after call, since a GPU pins a region once and fresh pages cost more than a copy. */
struct client_regions {
    struct region operands, result, gemm;
    struct region *allocations; /* from matmul_allocate() */
    bool was_reached;           /* the daemon's socket */
    time_t ask_again_s;
    size_t result_bytes; /* of the latest result that came with no shape given */
};

static inline size_t region_aligned(size_t size_bytes)
{
    return (size_bytes + REGION_ALIGNMENT - 1) / REGION_ALIGNMENT * REGION_ALIGNMENT;
}

/* Makes one of those three shared and large enough, or leaves it closed where the daemon shares nothing now.
   Fails only if the daemon does not reply. */
bool matmul_region_prepare(struct matmul_client *client, struct region *region, size_t size_bytes);

/* Ends the use that matmul_region_prepare() began. The contents may then be lost at any time. */
void matmul_region_rest(struct region *region);

/* Gives a closed region ordinary memory. */
bool matmul_region_map_private(struct matmul_client *client, struct region *region, size_t size_bytes);

void matmul_region_close(struct region *region);
void matmul_regions_close(struct client_regions *regions);

/* The shared allocation, or the gemm region, in which the daemon can read the array where it lies; or NULL. */
const struct region *matmul_region_holding(const struct client_regions *regions, const struct matmul_array *array);

#pragma GCC visibility pop
