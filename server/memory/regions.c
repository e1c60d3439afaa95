/* One thread hands out descriptors, watches callers' connections, and unmaps what nobody holds any more. */
#include "memory/regions.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/lock.h"

/* What a caller sends on a region's connection. */
enum { SAYS_IDLE = 'i', SAYS_USED = 'u' };

enum { HUGE_PAGE_BYTES = 2 << 20, COLLAPSE_ADVICE = 25 /* MADV_COLLAPSE, which older headers lack */ };

/* The record of one caller holding one region. */
struct tenancy {
    struct caller *caller; /* one reference */
    struct blob *region;   /* one reference; NULL once evicted */
    struct secret id, ticket;
    int descriptor; /* the memfd until the ticket is redeemed, then the connection */
    bool is_redeemed, is_evictable, was_spare;
    bool is_idle; /* the caller has said that it can do without the contents */
    bool has_stopped_sending;
    double expires_ms; /* when the ticket expires */
};

struct regions {
    struct region_bin bin;
    struct handover handover;
    struct pool *thread;
    pthread_mutex_t lock; /* taken before the memory's */
    atomic_bool is_stopping;
    struct tenancy spare; /* only its region, which may be NULL, and its descriptor */
    int64_t missed_bytes;
    int tenancy_count;
    struct tenancy tenancies[MAX_REGIONS + REGION_MARGIN]; /* any thread appends; only the regions thread removes */
};

static void end_tenancy(struct tenancy *tenancy)
{
    blob_release(tenancy->region);
    close(tenancy->descriptor);
    tenancy->caller->regions--;
    caller_release(tenancy->caller);
}

/* Returns whether there was one before. */
static bool replace_spare(struct regions *regions, struct tenancy spare)
{
    LOCK_SCOPE(&regions->lock);
    bool had_one = regions->spare.region;
    if (had_one)
        close(regions->spare.descriptor);
    blob_release(regions->spare.region);
    regions->spare = spare;
    return had_one;
}

void regions_renew_spare(struct regions *regions, int64_t usual_bytes, int64_t most_bytes,
                         const struct region_pinner *pinner)
{
    pthread_mutex_lock(&regions->lock);
    for (int i = 0; i < regions->tenancy_count; i++)
        usual_bytes = regions->tenancies[i].was_spare ? 0 : usual_bytes;
    int64_t size_bytes = max_i64(usual_bytes, regions->missed_bytes);
    bool is_due = size_bytes > (regions->spare.region ? (int64_t)regions->spare.region->size_bytes : 0);
    regions->missed_bytes = 0;
    pthread_mutex_unlock(&regions->lock);
    struct tenancy spare = {0};
    if (!is_due || size_bytes > most_bytes ||
        !(spare.region = region_create(&regions->bin, NULL, size_bytes, &spare.descriptor, &(struct error){0})))
        return;
    /* Huge pages, where Linux has them, spare the caller most of its page faults. A range needs one page to get one. */
    for (int64_t at = 0; at < size_bytes; at += HUGE_PAGE_BYTES)
        ((volatile char *)spare.region->data)[at] = 0;
    madvise(spare.region->data, (size_t)size_bytes, COLLAPSE_ADVICE);
    if (pinner)
        region_renew_pin(spare.region, pinner, true);
    replace_spare(regions, spare);
}

static bool take_spare(struct regions *regions, const struct region_order *order, struct tenancy *tenancy,
                       struct error *err)
{
    LOCK_SCOPE(&regions->lock);
    struct blob *spare = regions->spare.region;
    if (!spare || (int64_t)spare->size_bytes < order->size_bytes) {
        regions->missed_bytes = max_i64(regions->missed_bytes, order->spare == SPARE_REQUIRED ? order->size_bytes : 0);
        return error_set(err, ERROR_OVERLOADED, "no spare region of that size is ready yet");
    }
    if (!region_assign(spare, order->caller, err))
        return false;
    tenancy->region = spare;
    tenancy->descriptor = regions->spare.descriptor;
    regions->spare.region = NULL;
    return tenancy->was_spare = true;
}

bool regions_add(struct regions *regions, const struct region_order *order, struct region_offer *offer,
                 struct error *err)
{
    struct tenancy tenancy = {.is_evictable = order->is_evictable, .expires_ms = clock_now_ms() + TICKET_LIFE_MS};
    if (!secret_make(&tenancy.id, err) || !secret_make(&tenancy.ticket, err))
        return false;
    if (!(order->spare && take_spare(regions, order, &tenancy, err)) && order->spare != SPARE_REQUIRED)
        tenancy.region = region_create(&regions->bin, order->caller, order->size_bytes, &tenancy.descriptor, err);
    if (!tenancy.region)
        return false;
    pthread_mutex_lock(&regions->lock);
    tenancy.caller = caller_retain(order->caller);
    bool has_place =
        has_fair_room(order->caller->regions++, 1, regions->tenancy_count, order->count_limit, REGION_MARGIN);
    if (has_place)
        regions->tenancies[regions->tenancy_count++] = tenancy;
    pthread_mutex_unlock(&regions->lock);
    if (!has_place) {
        end_tenancy(&tenancy);
        return error_set(err, ERROR_OVERLOADED, "the daemon has %d regions, which is the limit", order->count_limit);
    }
    eventfd_write(regions->bin.wakeup, 1);
    *offer = (struct region_offer){tenancy.id, tenancy.ticket, regions->handover.address};
    return true;
}

struct blob *regions_find(struct regions *regions, const struct caller *caller, const char *id, struct error *err)
{
    struct secret wanted = {0};
    if (strlen(id) == SECRET_LENGTH)
        memcpy(wanted.text, id, SECRET_LENGTH);
    LOCK_SCOPE(&regions->lock);
    for (int i = 0; i < regions->tenancy_count; i++)
        if (regions->tenancies[i].region && regions->tenancies[i].caller == caller &&
            secret_equals(&regions->tenancies[i].id, &wanted))
            return blob_retain(regions->tenancies[i].region);
    /* The id is a secret, and the message is logged, so the message leaves it out. */
    error_format(err, ERROR_NOT_FOUND, "there is no such region; one ends when its connection closes");
    return NULL;
}

/* Reads what the caller has sent, and returns whether there may be more. Nothing may stay unread, since a descriptor
   passed in it could keep its own connection open. */
static bool hear(struct tenancy *tenancy)
{
    char said[4096];
    ssize_t length = recv(tenancy->descriptor, said, sizeof said, 0);
    for (ssize_t i = 0; i < length; i++)
        if (said[i] == SAYS_IDLE || said[i] == SAYS_USED)
            tenancy->is_idle = said[i] == SAYS_IDLE;
    tenancy->has_stopped_sending = length == 0;
    return length > 0;
}

static struct tenancy *largest_idle(struct regions *regions, const struct caller *only)
{
    struct tenancy *largest = NULL;
    for (struct tenancy *tenancy = regions->tenancies; tenancy < regions->tenancies + regions->tenancy_count;
         tenancy++) {
        if (!tenancy->is_evictable || !tenancy->is_redeemed || !tenancy->region || tenancy->region->references > 1 ||
            (only && tenancy->caller != only) ||
            (largest && tenancy->region->size_bytes <= largest->region->size_bytes))
            continue;
        hear(tenancy);
        if (tenancy->is_idle)
            largest = tenancy;
    }
    return largest;
}

/* The caller may be marking the region as used at this very moment. After the shutdown, its message has either been
   read or fails to send, so a caller whose send succeeded always keeps the contents. */
static bool evict(struct tenancy *tenancy)
{
    shutdown(tenancy->descriptor, SHUT_RD);
    while (hear(tenancy))
        continue;
    if (!tenancy->is_idle)
        return false;
    region_discard(tenancy->region);
    tenancy->region = NULL;
    shutdown(tenancy->descriptor, SHUT_RDWR);
    return true;
}

bool regions_evict_one(struct regions *regions, const struct caller *only)
{
    if (!only && replace_spare(regions, (struct tenancy){0}))
        return true;
    LOCK_SCOPE(&regions->lock);
    for (struct tenancy *tenancy; (tenancy = largest_idle(regions, only));)
        if (evict(tenancy))
            return true;
    return false;
}

void regions_drop_old_pins(struct regions *regions, const struct region_pinner *pinner)
{
    replace_spare(regions, (struct tenancy){0});
    struct blob *held[MAX_REGIONS + REGION_MARGIN];
    int count = 0;
    pthread_mutex_lock(&regions->lock);
    for (int i = 0; i < regions->tenancy_count; i++)
        if (regions->tenancies[i].region)
            held[count++] = blob_retain(regions->tenancies[i].region);
    pthread_mutex_unlock(&regions->lock);
    for (int i = 0; i < count; i++) {
        region_renew_pin(held[i], pinner, false);
        blob_release(held[i]);
    }
}

int regions_count(struct regions *regions)
{
    LOCK_SCOPE(&regions->lock);
    return regions->tenancy_count;
}

/* The functions from here to watch() need the lock. */

static bool redeem(void *context, const struct secret *ticket, int connection)
{
    struct regions *regions = context;
    for (struct tenancy *tenancy = regions->tenancies; tenancy < regions->tenancies + regions->tenancy_count;
         tenancy++) {
        if (tenancy->is_redeemed || !secret_equals(&tenancy->ticket, ticket))
            continue;
        if (!handover_send_descriptor(connection, tenancy->descriptor))
            return false;
        close(tenancy->descriptor);
        tenancy->descriptor = connection;
        tenancy->is_redeemed = true;
        return true;
    }
    return false;
}

static int list_tenancy_events(const struct regions *regions, struct pollfd *events, double *wake_ms)
{
    for (int i = 0; i < regions->tenancy_count; i++) {
        const struct tenancy *tenancy = &regions->tenancies[i];
        events[i] = (struct pollfd){tenancy->is_redeemed ? tenancy->descriptor : -1,
                                    tenancy->has_stopped_sending ? 0 : POLLIN, 0};
        if (!tenancy->is_redeemed)
            *wake_ms = fmin(*wake_ms, tenancy->expires_ms);
    }
    return regions->tenancy_count;
}

static void end_abandoned_tenancies(struct regions *regions, const struct pollfd *events, int polled_count)
{
    for (int i = polled_count - 1; i >= 0; i--) {
        struct tenancy *tenancy = &regions->tenancies[i];
        if (events[i].revents & POLLIN)
            hear(tenancy);
        if (tenancy->is_redeemed ? events[i].revents & (POLLHUP | POLLERR) : clock_now_ms() >= tenancy->expires_ms) {
            end_tenancy(tenancy);
            *tenancy = regions->tenancies[--regions->tenancy_count];
        }
    }
}

static void watch(void *context)
{
    struct regions *regions = context;
    struct pollfd events[1 + MAX_REGIONS + REGION_MARGIN + 1 + HANDOVER_MAX_VISITORS] = {
        {regions->bin.wakeup, POLLIN, 0}};
    LOCK_SCOPE(&regions->lock);
    while (!regions->is_stopping) {
        double wake_ms = INFINITY;
        int tenancy_count = list_tenancy_events(regions, events + 1, &wake_ms);
        struct pollfd *handover_events = events + 1 + tenancy_count;
        int count = 1 + tenancy_count + handover_list_events(&regions->handover, handover_events, &wake_ms);
        pthread_mutex_unlock(&regions->lock);
        region_bin_empty(&regions->bin);
        poll(events, (nfds_t)count, isinf(wake_ms) ? -1 : (int)ceil(fmax(wake_ms - clock_now_ms(), 0)));
        eventfd_read(regions->bin.wakeup, &(eventfd_t){0});
        pthread_mutex_lock(&regions->lock);
        end_abandoned_tenancies(regions, events + 1, tenancy_count);
        handover_serve(&regions->handover, handover_events, redeem, regions);
    }
}

struct regions *regions_create(struct memory *memory, struct error *err)
{
    struct regions *regions = allocate_zeroed(sizeof *regions, err);
    if (!regions)
        return NULL;
    regions->bin.memory = memory;
    pthread_mutex_init(&regions->lock, NULL);
    bool is_open = handover_open(&regions->handover, err);
    regions->bin.wakeup = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (is_open &&
        (regions->bin.wakeup >= 0 ||
         error_set(err, ERROR_INTERNAL, "cannot start the thread for regions: %s", strerror(errno))) &&
        (regions->thread = pool_start_loop("regions", watch, regions, err)))
        return regions;
    regions_destroy(regions);
    return NULL;
}

void regions_destroy(struct regions *regions)
{
    if (!regions)
        return;
    regions->is_stopping = true;
    eventfd_write(regions->bin.wakeup, 1);
    pool_destroy(regions->thread);
    for (int i = 0; i < regions->tenancy_count; i++)
        end_tenancy(&regions->tenancies[i]);
    replace_spare(regions, (struct tenancy){0});
    region_bin_empty(&regions->bin);
    handover_close(&regions->handover);
    close_if_open(&regions->bin.wakeup);
    free(regions);
}
