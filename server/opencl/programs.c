#include "opencl/programs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "opencl/compiler.h"

struct program {
    struct program_spec spec;
    cl_program handle; /* NULL while some thread is building it */
    struct compiled_kernel *kernels;
    struct program *next;
};

/* Needs the lock. Returns the link to the program, or else the list's last, which is NULL. */
static struct program **find(struct context *context, const struct program_spec *spec)
{
    struct program **link = &context->programs;
    while (*link && (strcmp((*link)->spec.options, spec->options) != 0 || strcmp((*link)->spec.path, spec->path) != 0))
        link = &(*link)->next;
    return link;
}

/* Sets *claimed if this thread is the one to build the program. Fails only when out of memory. */
static bool claim(struct context *context, const struct program_spec *spec, bool waits, struct program **claimed,
                  struct error *err)
{
    LOCK_SCOPE(&context->lock);
    struct program **link;
    while (*(link = find(context, spec)) && !(*link)->handle && waits)
        pthread_cond_wait(&context->program_settled, &context->lock);
    if (!*link && (*claimed = *link = allocate_zeroed(sizeof **link, err)))
        (*link)->spec = *spec;
    return *link != NULL;
}

static bool build(struct context *context, struct program *program, struct error *err)
{
    cl_program handle = compiler_obtain(context, &program->spec, err);
    LOCK_SCOPE(&context->lock);
    pthread_cond_broadcast(&context->program_settled);
    if ((program->handle = handle))
        return true;
    *find(context, &program->spec) = program->next;
    free(program);
    return false;
}

static bool build_each(struct context *context, const struct program_spec *specs, int count, bool waits,
                       struct error *err)
{
    for (int i = 0; i < count; i++) {
        struct program *claimed = NULL;
        if (!claim(context, &specs[i], waits, &claimed, err) || (claimed && !build(context, claimed, err)))
            return false;
    }
    return true;
}

bool programs_build_unclaimed(struct context *context, const struct program_spec *specs, int count, struct error *err)
{
    return build_each(context, specs, count, false, err);
}

/* It waits for other threads only when there is nothing else to do. */
bool programs_build(struct context *context, const struct program_spec *specs, int count, struct error *err)
{
    return build_each(context, specs, count, false, err) && build_each(context, specs, count, true, err);
}

void programs_end_spare_compilers(struct context *context)
{
    compile_apart_stop_idle(&context->children, context->caps.nvidia_capability ? 0 : 1);
}

bool programs_are_built(struct context *context, const struct plan *plan)
{
    LOCK_SCOPE(&context->lock);
    for (int i = 0; i < plan->program_count; i++) {
        const struct program *program = *find(context, &plan->programs[i]);
        if (!program || !program->handle)
            return false;
    }
    return true;
}

static struct compiled_kernel *kernel_of(const struct context *context, struct program *program, const char *name,
                                         struct error *err)
{
    for (struct compiled_kernel *kernel = program->kernels; kernel; kernel = kernel->next)
        if (strcmp(kernel->name, name) == 0)
            return kernel;

    cl_int status;
    cl_kernel handle = clCreateKernel(program->handle, name, &status);
    if (!opencl_check(status, "clCreateKernel", err))
        return NULL;
    size_t max_items = 0, fixed_size[3] = {0};
    cl_ulong local_bytes = 0;
    struct compiled_kernel *kernel;
    if (!OPENCL_CALL(err, clGetKernelWorkGroupInfo, handle, context->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof max_items,
                     &max_items, NULL) ||
        !OPENCL_CALL(err, clGetKernelWorkGroupInfo, handle, context->id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                     sizeof fixed_size, fixed_size, NULL) ||
        !OPENCL_CALL(err, clGetKernelWorkGroupInfo, handle, context->id, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes,
                     &local_bytes, NULL) ||
        !(kernel = allocate_zeroed(sizeof *kernel + strlen(name) + 1, err))) {
        clReleaseKernel(handle);
        return NULL;
    }
    bool is_fitted = fixed_size[0] != 0 || strstr(program->spec.options, "-cl-nv-maxrregcount");
    *kernel = (struct compiled_kernel){handle, (int64_t)max_items, (int64_t)local_bytes, is_fitted, program->kernels};
    stpcpy(kernel->name, name);
    return program->kernels = kernel;
}

static bool check_limits(const struct device_caps *caps, const struct compiled_kernel *kernel,
                         const struct launch *launch, struct error *err)
{
    /* NVIDIA's driver reports 256 items and 48 KiB whatever a kernel was compiled for, yet launches more. So there the
       self-test decides whether a kernel that was fitted to its work-groups can run. */
    if (caps->nvidia_capability && kernel->is_fitted)
        return true;
    int64_t items = launch->group_size[0] * launch->group_size[1] * launch->group_size[2];
    if (items > kernel->max_group_items)
        return error_set(err, ERROR_DEVICE_LIMIT,
                         "a work-group of %" PRId64 " items is over the max_work_group_size of %" PRId64
                         " that kernel %s has as compiled for %s",
                         items, kernel->max_group_items, kernel->name, caps->name);
    if (kernel->local_mem_bytes > caps->local_mem_bytes)
        return error_set(err, ERROR_DEVICE_LIMIT,
                         "kernel %s needs %" PRId64 " bytes of local memory but local_mem_bytes on %s is %" PRId64,
                         kernel->name, kernel->local_mem_bytes, caps->name, caps->local_mem_bytes);
    return true;
}

struct compiled_kernel *programs_kernel(struct context *context, const struct plan *plan, const struct launch *launch,
                                        struct error *err)
{
    LOCK_SCOPE(&context->lock);
    struct program *program = *find(context, &plan->programs[launch->program]);
    if (!program || !program->handle) {
        error_format(err, ERROR_INTERNAL, "%s was launched before it was built", launch->kernel);
        return NULL;
    }
    struct compiled_kernel *kernel = kernel_of(context, program, launch->kernel, err);
    return kernel && check_limits(&context->caps, kernel, launch, err) ? kernel : NULL;
}

void programs_release(struct context *context)
{
    while (context->programs) {
        struct program *program = context->programs;
        context->programs = program->next;
        while (program->kernels) {
            struct compiled_kernel *kernel = program->kernels;
            program->kernels = kernel->next;
            clReleaseKernel(kernel->handle);
            free(kernel);
        }
        clReleaseProgram(program->handle);
        free(program);
    }
}
