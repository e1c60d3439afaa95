/* Finds the BLAS that a caller would have reached, as the dynamic loader would have. A process may hold several under
   the same names, since Python and R load each extension and what it needs with RTLD_LOCAL. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blas/stand_in.h"

atomic_uint unload_count;

struct library {
    int index; /* in the order of loading */
    uintptr_t start, end;
    char path[PATH_MAX];
};

/* For the first library that holds the address, or needs that file, or failing both has that index. */
struct search {
    uintptr_t address;
    const char *needed_path;
    int index;
    struct library *found;
};

static bool needs(const struct dl_phdr_info *library, const ElfW(Phdr) * segment, const char *path)
{
    /* NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as integers */
    const ElfW(Dyn) *entries = (const ElfW(Dyn) *)(library->dlpi_addr + segment->p_vaddr), *entry = entries;
    while (entry->d_tag != DT_NULL && entry->d_tag != DT_STRTAB)
        entry++;
    /* The loader makes the address absolute only where it can write. */
    const char *names =
        (const char *)entry->d_un.d_ptr + (entry->d_un.d_ptr < library->dlpi_addr ? library->dlpi_addr : 0);
    /* NOLINTEND(performance-no-int-to-ptr) */
    for (entry = entries; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && strcmp(basename(names + entry->d_un.d_val), basename(path)) == 0)
            return true;
    return false;
}

static int visit(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    const struct search *search = context;
    struct library *found = search->found;
    bool is_loader = false;
    found->index++;
    found->start = UINTPTR_MAX;
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++) {
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD) {
            found->start = start < found->start ? start : found->start;
            found->end = start + segment->p_memsz;
        }
        is_loader |=
            segment->p_type == PT_DYNAMIC && search->needed_path && needs(library, segment, search->needed_path);
    }
    bool matches = search->address       ? found->start <= search->address && search->address < found->end
                   : search->needed_path ? is_loader
                                         : found->index == search->index;
    return matches && snprintf(found->path, sizeof found->path, "%s", library->dlpi_name) >= 0;
}

/* The loader holds its lock during visit(), so that only copies the path, for a dlopen() afterwards. */
static bool find_library(struct search search)
{
    search.found->index = -1;
    return dl_iterate_phdr(visit, &search);
}

static int close_library(void *handle)
{
    return ((__typeof__(dlclose) *)dlsym(RTLD_NEXT, "dlclose"))(handle);
}

/* Another library may take the addresses of one that is unloaded, so each unloading outdates the cached lookups. */
EXPORTED int dlclose(void *handle)
{
    int status = close_library(handle);
    unload_count++;
    return status;
}

/* In a library or in those that it needs. */
static void *find_within(const struct library *library, const char *name)
{
    void *handle = dlopen(library->path, RTLD_LAZY | RTLD_NOLOAD), *function = handle ? dlsym(handle, name) : NULL;
    if (handle)
        close_library(handle);
    /* The stand-in's own function, and one that comes before it, would lead back here. */
    Dl_info found, here;
    bool leads_back = function == dlsym(RTLD_DEFAULT, name) ||
                      (dladdr(function, &found) && dladdr(&settings, &here) && found.dli_fbase == here.dli_fbase);
    return leads_back ? NULL : function;
}

/* As the loader does: first the global libraries loaded before the caller, then the tree whose dlopen() loaded it. */
static void *find_from(struct library *caller, const char *name, void *global)
{
    struct library other;
    while (find_library((struct search){.needed_path = caller->path, .found = &other}) && other.index < caller->index)
        *caller = other;
    if (global && find_library((struct search){(uintptr_t)global, .found = &other}) && other.index < caller->index)
        return global;
    return find_within(caller, name);
}

/* Threads that start together would each look, and spend tens of milliseconds fighting over the loader's lock. So they
   take turns. None waits long, since it may be in a library's constructor, and so hold that lock. */
enum { MOST_WAIT_NS = 250000000 };
static atomic_flag is_turn_taken = ATOMIC_FLAG_INIT;

static void await_turn(void)
{
    struct timespec began, now;
    clock_gettime(CLOCK_MONOTONIC, &began);
    while (atomic_flag_test_and_set(&is_turn_taken) && clock_gettime(CLOCK_MONOTONIC, &now) == 0 &&
           (now.tv_sec - began.tv_sec) * 1000000000 + now.tv_nsec - began.tv_nsec < MOST_WAIT_NS)
        sched_yield();
}

static void end_turn(void)
{
    atomic_flag_clear(&is_turn_taken);
}

/* A child that is forked during a lookup finds the loader locked for good. A turn stops that, if forking is quick. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(await_turn, end_turn, end_turn);
}

void *own_blas_find(_Atomic(const struct own_blas *) *known, const char *name, uintptr_t call_site)
{
    await_turn();
    const struct own_blas *found_meanwhile = own_blas_among(*known, call_site);
    if (found_meanwhile) {
        end_turn();
        return found_meanwhile->function;
    }
    struct own_blas own = {call_site, call_site + 1, .unload_count = unload_count};
    struct library library;
    void *global = dlsym(RTLD_NEXT, name);
    if (find_library((struct search){call_site, .found = &library})) {
        own.start = library.start;
        own.end = library.end;
        own.function = find_from(&library, name, global);
    }
    if (!own.function)
        own.function = global;
    /* A caller that links no BLAS has been handed the function by one that does. */
    for (int index = 0; !own.function && find_library((struct search){.index = index, .found = &library}); index++)
        own.function = find_within(&library, name);
    dlerror();
    struct own_blas *kept = malloc(sizeof *kept);
    if (kept) {
        own.next = *known;
        *kept = own;
        *known = kept;
    }
    end_turn();
    return own.function;
}
