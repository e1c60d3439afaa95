#include "opencl/programs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "opencl/compiler.h"

struct program {
    struct program_spec spec;
    cl_program handle;
    struct compiled_kernel *kernels;
    struct program *next;
};

static struct program *find_locked(struct program *list, const struct program_spec *spec)
{
    for (struct program *program = list; program; program = program->next)
        if (strcmp(program->spec.options, spec->options) == 0 && strcmp(program->spec.path, spec->path) == 0)
            return program;
    return NULL;
}

static bool is_built(struct context *context, const struct program_spec *spec)
{
    pthread_mutex_lock(&context->lock);
    bool found = find_locked(context->programs, spec) != NULL;
    pthread_mutex_unlock(&context->lock);
    return found;
}

/* Returns whether this thread is the one to build the program. */
static bool claim(struct context *context, struct program *program, bool waits)
{
    pthread_mutex_lock(&context->lock);
    while (waits && find_locked(context->unfinished, &program->spec))
        pthread_cond_wait(&context->program_settled, &context->lock);
    bool is_claimed =
        !find_locked(context->unfinished, &program->spec) && !find_locked(context->programs, &program->spec);
    if (is_claimed) {
        program->next = context->unfinished;
        context->unfinished = program;
    }
    pthread_mutex_unlock(&context->lock);
    return is_claimed;
}

static void settle(struct context *context, struct program *program)
{
    pthread_mutex_lock(&context->lock);
    struct program **link = &context->unfinished;
    while (*link != program)
        link = &(*link)->next;
    *link = program->next;
    if (program->handle) {
        program->next = context->programs;
        context->programs = program;
    }
    pthread_cond_broadcast(&context->program_settled);
    pthread_mutex_unlock(&context->lock);
}

static bool add_program(struct context *context, const struct program_spec *spec, bool waits, struct error *err)
{
    struct program *program = malloc(sizeof *program);
    if (!program)
        return error_out_of_memory(err);
    *program = (struct program){.spec = *spec};
    bool is_claimed = claim(context, program, waits);
    if (is_claimed) {
        program->handle = compiler_obtain(context, spec, err);
        settle(context, program);
    }
    if (program->handle)
        return true;
    free(program);
    return !is_claimed;
}

static bool build_each(struct context *context, const struct program_spec *specs, int count, bool waits,
                       struct error *err)
{
    for (int i = 0; i < count; i++)
        if (!is_built(context, &specs[i]) && !add_program(context, &specs[i], waits, err))
            return false;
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
    for (int i = 0; i < plan->program_count; i++)
        if (!is_built(context, &plan->programs[i]))
            return false;
    return true;
}

static bool read_limits(const struct context *context, struct compiled_kernel *kernel, struct error *err)
{
    size_t max_items = 0, fixed_size[3] = {0};
    cl_ulong local_bytes = 0;
    const struct {
        cl_kernel_work_group_info name;
        size_t size_bytes;
        void *value;
    } queries[] = {{CL_KERNEL_WORK_GROUP_SIZE, sizeof max_items, &max_items},
                   {CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof fixed_size, fixed_size},
                   {CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes, &local_bytes}};
    for (size_t i = 0; i < sizeof queries / sizeof queries[0]; i++)
        if (!opencl_check(clGetKernelWorkGroupInfo(kernel->handle, context->id, queries[i].name, queries[i].size_bytes,
                                                   queries[i].value, NULL),
                          "clGetKernelWorkGroupInfo", err))
            return false;
    kernel->max_group_items = (int64_t)max_items;
    kernel->has_fixed_group_size = fixed_size[0] != 0;
    kernel->local_mem_bytes = (int64_t)local_bytes;
    return true;
}

static void destroy_kernel(struct compiled_kernel *kernel)
{
    if (kernel->handle)
        clReleaseKernel(kernel->handle);
    free(kernel);
}

static struct compiled_kernel *kernel_of(const struct context *context, struct program *program, const char *name,
                                         struct error *err)
{
    for (struct compiled_kernel *kernel = program->kernels; kernel; kernel = kernel->next)
        if (strcmp(kernel->name, name) == 0)
            return kernel;

    size_t name_bytes = strlen(name) + 1;
    struct compiled_kernel *kernel = allocate_zeroed(sizeof *kernel + name_bytes, err);
    if (!kernel)
        return NULL;
    memcpy(kernel->name, name, name_bytes);
    cl_int status;
    kernel->handle = clCreateKernel(program->handle, name, &status);
    if (!opencl_check(status, "clCreateKernel", err) || !read_limits(context, kernel, err)) {
        destroy_kernel(kernel);
        return NULL;
    }
    kernel->next = program->kernels;
    program->kernels = kernel;
    return kernel;
}

static bool check_limits(const struct device_caps *caps, const struct compiled_kernel *kernel,
                         const struct launch *launch, struct error *err)
{
    /* NVIDIA's driver reports 256 items and 48 KiB whatever a kernel was compiled for, yet launches more. So there the
       self-test decides whether a kernel with a fixed work-group size fits. */
    if (caps->nvidia_capability && kernel->has_fixed_group_size)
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
    pthread_mutex_lock(&context->lock);
    struct program *program = find_locked(context->programs, &plan->programs[launch->program]);
    struct compiled_kernel *kernel = program ? kernel_of(context, program, launch->kernel, err) : NULL;
    pthread_mutex_unlock(&context->lock);
    if (!program)
        error_format(err, ERROR_INTERNAL, "%s was launched before it was built", launch->kernel);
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
            destroy_kernel(kernel);
        }
        clReleaseProgram(program->handle);
        free(program);
    }
}
