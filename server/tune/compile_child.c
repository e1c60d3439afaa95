#include "tune/compile_child.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "opencl/compile_apart.h"
#include "opencl/context.h"
#include "opencl/programs.h"

bool compile_child_is_meant(int argc, char **argv)
{
    return argc == APART_ARGUMENT_COUNT && strcmp(argv[1], COMPILE_APART_FLAG) == 0;
}

static void serve(struct context *context, struct compile_order *order)
{
    while (TEMP_FAILURE_RETRY(sem_wait(&order->placed)) == 0) {
        order->has_begun = true;
        struct program_spec spec = order->spec;
        spec.path = order->path;
        programs_build(context, &spec, 1, &(struct error){0});
        programs_release(context);
        sem_post(&order->done);
    }
}

void compile_child_run(char **argv)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* A failed device is tried again and again, and its crashes must not fill the disk. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    struct compile_order *order = mmap(NULL, sizeof *order, PROT_READ | PROT_WRITE, MAP_SHARED, STDIN_FILENO, 0);
    const char *cache_dir = *argv[APART_CACHE_DIR] ? argv[APART_CACHE_DIR] : NULL;
    struct device_selection selection;
    struct error err;
    if (order == MAP_FAILED || getppid() != order->parent || !device_select(NULL, cache_dir, &selection, &err))
        return;
    for (const struct device_handle *handle = selection.handles; handle < selection.handles + selection.count;
         handle++) {
        if (strcmp(handle->caps.platform, argv[APART_PLATFORM]) != 0 ||
            strcmp(handle->caps.name, argv[APART_DEVICE]) != 0)
            continue;
        struct device_counters uncounted = {0};
        struct context *context = context_open(handle, cache_dir, &uncounted, &err);
        if (context)
            serve(context, order);
        context_close(context);
    }
}
