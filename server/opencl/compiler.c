#include "opencl/compiler.h"

#include <stdlib.h>
#include <string.h>

#include "base/embedded.h"
#include "base/log.h"
#include "opencl/binary_cache.h"
#include "opencl/pocl.h"
#include "opencl/sm90a.h"

/* Room for PoCL's files: those of a compilation, and what unpacking a binary adds to its size. */
enum { COMPILING_BYTES = 16 << 20, UNPACKING_BYTES = 128 << 10 };

static void log_build_failure(const struct context *context, cl_program program, const struct program_spec *spec)
{
    size_t size_bytes = 0;
    clGetProgramBuildInfo(program, context->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size_bytes);
    char *text = calloc(size_bytes + 1, 1);
    if (!text)
        return;
    clGetProgramBuildInfo(program, context->id, CL_PROGRAM_BUILD_LOG, size_bytes, text, NULL);
    log_warning("build log of %s (%s) on %s: %s", spec->path, spec->options, context->caps.name, text);
    free(text);
}

/* Releases the program if it fails. */
static cl_program build(const struct context *context, cl_program program, const struct program_spec *spec,
                        struct error *err)
{
    cl_int status = clBuildProgram(program, 1, &context->id, spec->options, NULL, NULL);
    if (opencl_check(status, "clBuildProgram", err))
        return program;
    log_build_failure(context, program, spec);
    if (status != CL_OUT_OF_HOST_MEMORY && status != CL_OUT_OF_RESOURCES)
        error_format(err, ERROR_UNSUPPORTED, "%s does not build on %s: %s", spec->path, context->caps.name,
                     err->detail);
    clReleaseProgram(program);
    return NULL;
}

static cl_program from_binary(const struct context *context, const struct program_spec *spec,
                              const struct binary *binary, struct error *err)
{
    cl_int status;
    const unsigned char *bytes = (const unsigned char *)binary->bytes;
    cl_program program =
        clCreateProgramWithBinary(context->handle, 1, &context->id, &binary->size_bytes, &bytes, NULL, &status);
    return opencl_check(status, "clCreateProgramWithBinary", err) ? build(context, program, spec, err) : NULL;
}

static bool read_binary(cl_program program, struct binary *binary, struct error *err)
{
    if (!OPENCL_CALL(err, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof(size_t), &binary->size_bytes,
                     NULL))
        return false;
    binary->bytes = allocate_zeroed(binary->size_bytes + 1, err);
    return binary->bytes && OPENCL_CALL(err, clGetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof binary->bytes,
                                        (void *)&binary->bytes, NULL);
}

/* Some drivers generate code only as a kernel is created. A crash there must come before the program is cached. */
static void create_every_kernel(cl_program program)
{
    char names[1024] = "";
    clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, sizeof names - 1, names, NULL);
    for (char *rest = names, *name; (name = strsep(&rest, ";")) && *name;) {
        cl_int status;
        cl_kernel kernel = clCreateKernel(program, name, &status);
        if (kernel)
            clReleaseKernel(kernel);
    }
}

/* Leaves *program NULL if the cache has none that loads. */
static bool load(const struct context *context, const struct program_spec *spec, uint64_t key, cl_program *program,
                 struct error *err)
{
    struct binary binary;
    if (!context->cache_dir || !binary_cache_read(context->cache_dir, key, &binary))
        return true;
    bool has_room = pocl_check_room(&context->caps, (int64_t)binary.size_bytes + UNPACKING_BYTES, err);
    struct error refusal;
    if (has_room && !(*program = from_binary(context, spec, &binary, &refusal)))
        log_warning("compiling %s again, since its cached binary was refused: %s", spec->path, refusal.detail);
    free(binary.bytes);
    return has_room;
}

/* Leaves *program NULL if the child produced nothing but it is safe to compile in this process. */
static bool compile_in_child(struct context *context, const struct program_spec *spec, uint64_t key,
                             cl_program *program, struct error *err)
{
    bool has_survived = compile_apart(&context->children, &context->caps, context->cache_dir, spec, err);
    if (has_survived && !load(context, spec, key, program, err))
        return false;
    /* If the disk has filled up meanwhile, that is the more useful error. */
    return *program || (pocl_check_room(&context->caps, COMPILING_BYTES, err) && has_survived);
}

/* Compiles from source, and caches the binary from which the same program can be loaded. */
static cl_program compile_here(const struct context *context, const struct program_spec *spec, const char *source,
                               uint64_t key, struct error *err)
{
    cl_int status;
    cl_program program = clCreateProgramWithSource(context->handle, 1, &source, NULL, &status);
    if (!opencl_check(status, "clCreateProgramWithSource", err) || !build(context, program, spec, err))
        return NULL;
    struct binary binary = {0};
    bool has_binary = read_binary(program, &binary, err);
    if (!has_binary || spec->is_sm90a) {
        clReleaseProgram(program);
        program = has_binary && sm90a_retarget(&binary, err) ? from_binary(context, spec, &binary, err) : NULL;
    }
    if (program)
        create_every_kernel(program);
    if (program && context->cache_dir)
        binary_cache_write(context->cache_dir, key, &binary);
    free(binary.bytes);
    return program;
}

cl_program compiler_obtain(struct context *context, const struct program_spec *spec, struct error *err)
{
    const struct embedded_file *source = embedded_find(spec->path);
    if (!source) {
        error_format(err, ERROR_INTERNAL, "%s is not in this build", spec->path);
        return NULL;
    }
    uint64_t key = binary_cache_key(source->text, spec->options, &context->caps);
    cl_program program = NULL;
    if (!load(context, spec, key, &program, err))
        return NULL;
    if (program) {
        context->counters->programs_loaded++;
        return program;
    }
    /* NVIDIA's driver compiles about one program at a time in a process, and a child is slow to start. So there only
       further programs go to children, and only if cache_dir can bring them back. */
    bool is_first = context->compiling++ == 0;
    bool is_apart = compile_apart_most(&context->caps) > 0 &&
                    !(context->caps.nvidia_capability && (is_first || !context->cache_dir));
    if (pocl_check_room(&context->caps, COMPILING_BYTES, err) &&
        (!is_apart || compile_in_child(context, spec, key, &program, err)) && !program)
        program = compile_here(context, spec, source->text, key, err);
    context->compiling--;
    context->counters->programs_compiled += program != NULL;
    return program;
}
