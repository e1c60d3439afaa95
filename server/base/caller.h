/* Who a request comes from, and what that caller holds and may hold. Counted; any thread, but where noted. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "base/error.h"

#define OPERATOR_NAME "operator"

enum { CALLER_NAME_MAX = 64 };

struct caller {
    char name[CALLER_NAME_MAX + 1];
    bool is_operator;
    atomic_int references;
    struct caller *next_in_bucket;

    /* From the token file. A quota is INT64_MAX where it sets none. */
    atomic_int_fast64_t store_quota_bytes, memory_quota_bytes;
    _Atomic double weight;
    atomic_bool shares; /* one of its tokens does */

    /* Each is changed by the module that keeps the total, under that module's lock if it has one. */
    atomic_int_fast64_t store_bytes, memory_bytes, kept_result_bytes, queued, running, connections, regions;
    atomic_int_fast64_t requests, refusals, device_ns;

    /* The store's own, under its lock. */
    int64_t store_room_bytes, name_count;
    uint64_t last_version;
    atomic_bool has_folder; /* in data_dir */

    struct flow *flows; /* one for each device, which is its scheduler's own */
};

/* A caller, with the rights that this request came with. Whoever keeps a copy holds a reference to the caller. */
struct identity {
    struct caller *caller;
    bool shares; /* it may read the operator's matrices */
    bool is_read_only, sees_all_metrics;
    bool is_unknown; /* a local user who was not found, and so cannot be told from others like it */
};

/* Whether it may see, or change, anything that is kept under its caller's name. Both fail with forbidden. */
bool identity_may_read(const struct identity *who, struct error *err);
bool identity_may_write(const struct identity *who, struct error *err);

/* The callers by name. One that nothing refers to stays, with its counters, until its place is needed. */
struct callers;

struct callers *callers_create(size_t flows_bytes, struct error *err);
void callers_destroy(struct callers *callers);

/* Borrowed. */
struct caller *callers_operator(struct callers *callers);

/* A reference. Adds the caller if it is new. */
struct caller *callers_get(struct callers *callers, const char *name, struct error *err);

/* The operator is one of them. */
int callers_count(const struct callers *callers);

/* Visits each, under a lock that comes before all others. */
void callers_each(struct callers *callers, void (*visit)(void *context, struct caller *caller), void *context);

bool caller_name_check(const char *name, struct error *err);

/* Both accept NULL. */
struct caller *caller_retain(struct caller *caller);
void caller_release(struct caller *caller);

/* Whether a caller that holds `held` of `total` may have `more`. Beyond the limit it may if the others hold more, and
   if it then holds no more than is left of the margin. So whoever holds the most is refused first, a lone caller meets
   the limit itself, and a newcomer finds some room. */
static inline bool has_fair_room(int64_t held, int64_t more, int64_t total, int64_t limit, int64_t margin)
{
    return more <= limit - total || (held + more <= total - held && held + more <= limit - total + margin);
}
