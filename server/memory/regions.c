/* One thread hands out descriptors, watches callers' connections, and unmaps what nobody holds any more. */
#include "memory/regions.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

/* What a caller sends on a region's connection. */
enum { SAYS_IDLE = 'i', SAYS_USED = 'u' };

/* The record of one caller holding one region. */
struct tenancy {
    struct caller *caller; /* one reference */
    struct blob *region;   /* one reference; NULL once evicted */
    struct secret id, ticket;
    int descriptor; /* the memfd until the ticket is redeemed, then the connection */
    bool is_redeemed, is_evictable;
    bool is_idle; /* the caller has said that it can do without the contents */
    bool has_stopped_sending;
    double expires_ms; /* when the ticket expires */
};

struct regions {
    struct region_bin bin;
    struct handover handover;
    struct pool *thread;
    pthread_mutex_t lock; /* taken before the memory's */
    bool is_stopping;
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

bool regions_add(struct regions *regions, const struct region_order *order, struct region_offer *offer,
                 struct error *err)
{
    struct tenancy tenancy = {.is_evictable = order->is_evictable, .expires_ms = clock_now_ms() + TICKET_LIFE_MS};
    if (!secret_make(&tenancy.id, err) || !secret_make(&tenancy.ticket, err) ||
        !(tenancy.region = region_create(&regions->bin, order->caller, order->size_bytes, &tenancy.descriptor, err)))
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
    struct blob *blob = NULL;
    pthread_mutex_lock(&regions->lock);
    for (int i = 0; i < regions->tenancy_count && !blob; i++)
        if (regions->tenancies[i].region && regions->tenancies[i].caller == caller &&
            secret_equals(&regions->tenancies[i].id, &wanted))
            blob = blob_retain(regions->tenancies[i].region);
    pthread_mutex_unlock(&regions->lock);
    /* The id is a secret, and the message is logged, so the message leaves it out. */
    if (!blob)
        error_format(err, ERROR_NOT_FOUND, "there is no such region; one ends when its connection closes");
    return blob;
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
    struct tenancy *tenancy;
    pthread_mutex_lock(&regions->lock);
    while ((tenancy = largest_idle(regions, only)) && !evict(tenancy))
        continue;
    pthread_mutex_unlock(&regions->lock);
    return tenancy != NULL;
}

void regions_drop_old_pins(struct regions *regions, const struct region_pinner *pinner)
{
    struct blob *held[MAX_REGIONS + REGION_MARGIN];
    int count = 0;
    pthread_mutex_lock(&regions->lock);
    for (int i = 0; i < regions->tenancy_count; i++)
        if (regions->tenancies[i].region)
            held[count++] = blob_retain(regions->tenancies[i].region);
    pthread_mutex_unlock(&regions->lock);
    for (int i = 0; i < count; i++) {
        region_drop_old_pin(held[i], pinner);
        blob_release(held[i]);
    }
}

int regions_count(struct regions *regions)
{
    pthread_mutex_lock(&regions->lock);
    int count = regions->tenancy_count;
    pthread_mutex_unlock(&regions->lock);
    return count;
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

static bool is_still_held(struct tenancy *tenancy, int events)
{
    if (events & POLLIN)
        hear(tenancy);
    return tenancy->is_redeemed ? !(events & (POLLHUP | POLLERR)) : clock_now_ms() < tenancy->expires_ms;
}

static void end_abandoned_tenancies(struct regions *regions, const struct pollfd *events, int polled_count)
{
    for (int i = polled_count - 1; i >= 0; i--) {
        if (is_still_held(&regions->tenancies[i], events[i].revents))
            continue;
        end_tenancy(&regions->tenancies[i]);
        regions->tenancies[i] = regions->tenancies[--regions->tenancy_count];
    }
}

static void watch(void *context)
{
    struct regions *regions = context;
    struct pollfd events[1 + MAX_REGIONS + REGION_MARGIN + 1 + HANDOVER_MAX_VISITORS] = {
        {regions->bin.wakeup, POLLIN, 0}};
    pthread_mutex_lock(&regions->lock);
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
    pthread_mutex_unlock(&regions->lock);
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
    pthread_mutex_lock(&regions->lock);
    regions->is_stopping = true;
    pthread_mutex_unlock(&regions->lock);
    eventfd_write(regions->bin.wakeup, 1);
    pool_destroy(regions->thread);
    for (int i = 0; i < regions->tenancy_count; i++)
        end_tenancy(&regions->tenancies[i]);
    region_bin_empty(&regions->bin);
    handover_close(&regions->handover);
    if (regions->bin.wakeup >= 0)
        close(regions->bin.wakeup);
    pthread_mutex_destroy(&regions->lock);
    free(regions);
}
