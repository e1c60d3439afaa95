#include "memory/region.h"

#include "base/files.h"
#include "base/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

struct region {
    struct blob blob; /* first, so that a blob pointer casts to its region */
    struct region_bin *bin;
    struct caller *caller; /* one reference */
    struct region *next_in_bin;
    bool is_discarded;
    pthread_mutex_t pin_lock;
    struct region_pin {
        atomic_int_fast64_t generation;
        void *handle;
        void (*unpin)(void *handle);
    } pins[REGION_PIN_SLOTS];
};

static void release_region(struct blob *blob)
{
    struct region *region = (struct region *)blob;
    struct region_bin *bin = region->bin;
    memory_unreserve(bin->memory, region->caller, (int64_t)blob->size_bytes);
    caller_release(region->caller);
    region->next_in_bin = bin->first;
    while (!atomic_compare_exchange_weak(&bin->first, &region->next_in_bin, region))
        continue;
    eventfd_write(bin->wakeup, 1);
}

void region_discard(struct blob *region)
{
    ((struct region *)region)->is_discarded = true;
    blob_release(region);
}

static void unpin(struct region_pin *pin)
{
    if (pin->handle)
        pin->unpin(pin->handle);
    pin->handle = NULL;
}

void region_bin_empty(struct region_bin *bin)
{
    for (struct region *region = atomic_exchange(&bin->first, NULL), *next; region; region = next) {
        next = region->next_in_bin;
        for (int slot = 0; slot < REGION_PIN_SLOTS; slot++)
            unpin(&region->pins[slot]);
        if (region->is_discarded)
            madvise(region->blob.data, region->blob.size_bytes, MADV_REMOVE);
        munmap(region->blob.data, region->blob.size_bytes);
        free(region);
    }
}

/* Without the seals a caller could truncate the file, and the daemon would die of SIGBUS. It takes the place of an
   anonymous mapping, which Linux aligns for huge pages. */
static void *map_sealed_file(int64_t size_bytes, int *descriptor, struct error *err)
{
    void *data = MAP_FAILED, *place = mmap(NULL, (size_t)size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(place, (size_t)size_bytes);
    *descriptor = memfd_create("matmuld-region", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*descriptor >= 0 && ftruncate(*descriptor, size_bytes) == 0 &&
        fcntl(*descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        data = mmap(place, (size_t)size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, *descriptor, 0);
    if (data != MAP_FAILED)
        return data;
    error_format(err, ERROR_OVERLOADED, "cannot make a region of %lld bytes: %s", (long long)size_bytes,
                 strerror(errno));
    close_if_open(descriptor);
    return NULL;
}

struct blob *region_create(struct region_bin *bin, struct caller *caller, int64_t size_bytes, int *descriptor,
                           struct error *err)
{
    if (!memory_reserve(bin->memory, caller, size_bytes, err))
        return NULL;
    struct region *region = allocate_zeroed(sizeof *region, err);
    void *data = region ? map_sealed_file(size_bytes, descriptor, err) : NULL;
    if (!data) {
        free(region);
        memory_unreserve(bin->memory, caller, size_bytes);
        return NULL;
    }
    region->blob = (struct blob){
        .data = data, .size_bytes = (size_t)size_bytes, .references = 1, .is_region = true, .destroy = release_region};
    region->bin = bin;
    region->caller = caller_retain(caller);
    pthread_mutex_init(&region->pin_lock, NULL);
    return &region->blob;
}

bool region_assign(struct blob *region, struct caller *caller, struct error *err)
{
    struct memory *memory = ((struct region *)region)->bin->memory;
    if (!memory_reserve(memory, caller, (int64_t)region->size_bytes, err))
        return false;
    memory_unreserve(memory, NULL, (int64_t)region->size_bytes);
    ((struct region *)region)->caller = caller_retain(caller);
    return true;
}

bool region_is_pinned(const struct blob *region, const struct region_pinner *pinner)
{
    return ((const struct region *)region)->pins[pinner->slot].generation >= pinner->generation;
}

void region_renew_pin(struct blob *blob, const struct region_pinner *pinner, bool pins_again)
{
    struct region *region = (struct region *)blob;
    struct region_pin *pin = &region->pins[pinner->slot];
    LOCK_SCOPE(&region->pin_lock);
    if (region_is_pinned(blob, pinner))
        return;
    unpin(pin);
    if (pins_again) {
        pin->handle = pinner->calls.pin(pinner->calls.context, blob->data, blob->size_bytes);
        pin->unpin = pinner->calls.unpin;
        pin->generation = pinner->generation;
    }
}
