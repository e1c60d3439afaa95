/* Lists the devices behind the ICD loader, reads their limits and features, and selects among them. */
#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/log.h"
#include "base/text.h"
#include "opencl/context.h"
#include "opencl/inside.h"
#include "opencl/pocl.h"

#ifdef __x86_64__
#include <cpuid.h>

/* Bits of CPUID's leaf 7. Compilers' headers do not agree on their names. */
enum { EBX_AVX2 = 1 << 5, EBX_AVX512_BW = 1 << 30, ECX_AVX512_VNNI = 1 << 11 };
enum { EDX_AMX = 1 << 22 | 1 << 24 | 1 << 25 }; /* bf16, tiles and i8 */
enum { SUBLEAF_AVX_VNNI = 1 << 4, SUBLEAF_AVX512_BF16 = 1 << 5 };

/* Linux lets a process use the AMX registers only after it has asked for them. */
static bool obtain_amx(void)
{
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

/* Completes the caps of a CPU device whose kernels may hold the processor's own instructions. */
static void read_cpu_features(struct device_caps *caps)
{
    /* Other runtimes compile through SPIR, which has no inline assembly. */
    if (caps->type != DEVICE_TYPE_CPU || !pocl_drives(caps))
        return;
    /* Told to compile for AVX2, PoCL still reports the processor's own width. */
    const char *target = getenv("POCL_KERNELLIB_NAME");
    if (target && strcmp(target, "avx2") == 0)
        caps->vector_floats = 8;

    unsigned subleaves = 0, ebx = 0, ecx = 0, edx = 0, subleaf = 0, unused;
    __get_cpuid_count(7, 0, &subleaves, &ebx, &ecx, &edx);
    if (subleaves > 0)
        __get_cpuid_count(7, 1, &subleaf, &unused, &unused, &unused);
    if (caps->vector_floats == 8 && (ebx & EBX_AVX2))
        caps->cpu_features = CPU_I16_PAIRS | (subleaf & SUBLEAF_AVX_VNNI ? CPU_I8_DOTS : 0);
    if (caps->vector_floats == 16 && (ebx & EBX_AVX512_BW))
        caps->cpu_features = CPU_I16_PAIRS | (ecx & ECX_AVX512_VNNI ? CPU_I8_DOTS : 0) |
                             (subleaf & SUBLEAF_AVX512_BF16 ? CPU_BF16_DOTS : 0) |
                             ((edx & EDX_AMX) == EDX_AMX && obtain_amx() ? CPU_AMX : 0);
}
#endif

enum { MAX_PLATFORMS = 16, INFO_TEXT_BYTES = 16384 };
enum { VENDOR_AMD = 0x1002, VENDOR_NVIDIA = 0x10DE };

/* Any integer property, or zero if the device does not know it. Usable devices are little-endian, as hosts are. */
static int64_t number_of(cl_device_id id, cl_device_info name)
{
    uint64_t value = 0;
    if (clGetDeviceInfo(id, name, sizeof value, &value, NULL) != CL_SUCCESS)
        return 0;
    return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static void read_info_text(cl_device_id id, cl_device_info name, char *text, size_t size_bytes)
{
    char whole[INFO_TEXT_BYTES] = "";
    clGetDeviceInfo(id, name, sizeof whole - 1, whole, NULL);
    snprintf(text, size_bytes, "%.*s", (int)size_bytes - 1, whole);
}

static bool has_extension(cl_device_id id, const char *extension)
{
    char extensions[INFO_TEXT_BYTES];
    read_info_text(id, CL_DEVICE_EXTENSIONS, extensions, sizeof extensions);
    return strstr(extensions, extension) != NULL;
}

static enum device_type type_of(cl_device_id id)
{
    int64_t type = number_of(id, CL_DEVICE_TYPE);
    if (type & CL_DEVICE_TYPE_GPU)
        return DEVICE_TYPE_GPU;
    return type & CL_DEVICE_TYPE_CPU ? DEVICE_TYPE_CPU : DEVICE_TYPE_ACCELERATOR;
}

static struct device_caps read_caps(cl_platform_id platform, cl_device_id id)
{
    struct device_caps caps = {
        .type = type_of(id),
        .has_f64 = has_extension(id, "cl_khr_fp64"),
        .has_device_queue =
            number_of(id, CL_DEVICE_MAX_ON_DEVICE_QUEUES) > 0 && number_of(id, CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE) > 0,
        .shares_host_memory = type_of(id) == DEVICE_TYPE_CPU || number_of(id, CL_DEVICE_HOST_UNIFIED_MEMORY),
        .compute_units = (int)max_i64(number_of(id, CL_DEVICE_MAX_COMPUTE_UNITS), 1),
        .clock_mhz = (int)number_of(id, CL_DEVICE_MAX_CLOCK_FREQUENCY),
        .vector_floats = (int)max_i64(number_of(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT), 1),
        .max_work_group_size = number_of(id, CL_DEVICE_MAX_WORK_GROUP_SIZE),
        .local_mem_bytes = number_of(id, CL_DEVICE_LOCAL_MEM_SIZE),
        .max_alloc_bytes = number_of(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
        .global_mem_bytes = number_of(id, CL_DEVICE_GLOBAL_MEM_SIZE),
    };
    /* Virtual machines and simulators report no real clock. */
    if (caps.clock_mhz < 100)
        caps.clock_mhz = 2000;
    if (has_extension(id, "cl_nv_device_attribute_query"))
        caps.nvidia_capability = (int)(10 * number_of(id, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) +
                                       number_of(id, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
    size_t item_sizes[8] = {0};
    clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof item_sizes, item_sizes, NULL);
    for (int axis = 0; axis < 3; axis++)
        caps.max_work_item_sizes[axis] = max_i64((int64_t)item_sizes[axis], 1);
    read_info_text(id, CL_DEVICE_NAME, caps.name, sizeof caps.name);
    read_info_text(id, CL_DEVICE_VENDOR, caps.vendor, sizeof caps.vendor);
    read_info_text(id, CL_DRIVER_VERSION, caps.driver, sizeof caps.driver);
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof caps.platform, caps.platform, NULL);
    /* Other drivers, such as Intel's, would answer context_pin() with a copy in the device's memory. */
    int64_t vendor = number_of(id, CL_DEVICE_VENDOR_ID);
    caps.pins_host_memory = !caps.shares_host_memory && (vendor == VENDOR_NVIDIA || vendor == VENDOR_AMD);
    /* PoCL keeps subnormal numbers on every CPU, but reports that only on x86. */
    caps.flushes_f32_subnormals = !(number_of(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_DENORM) &&
                                  !(caps.type == DEVICE_TYPE_CPU && pocl_drives(&caps));
#ifdef __x86_64__
    read_cpu_features(&caps);
#endif
    return caps;
}

static const char *reason_unusable(cl_device_id id, const struct device_caps *caps)
{
    if (!number_of(id, CL_DEVICE_AVAILABLE))
        return "it is not available";
    if (!caps->max_work_group_size || !caps->max_alloc_bytes || !caps->global_mem_bytes)
        return "it does not report its limits";
    if (!number_of(id, CL_DEVICE_COMPILER_AVAILABLE))
        return "it has no compiler";
    return number_of(id, CL_DEVICE_ENDIAN_LITTLE) ? NULL : "it is big-endian";
}

/* The Khronos loader splits OCL_ICD_FILENAMES in place, so a child process would inherit only its first driver. */
static cl_int list_platforms(cl_platform_id platforms[MAX_PLATFORMS], cl_uint *count)
{
    const char *given = getenv("OCL_ICD_FILENAMES");
    char *whole = given ? strdup(given) : NULL;
    cl_int status = clGetPlatformIDs(MAX_PLATFORMS, platforms, count);
    if (whole)
        setenv("OCL_ICD_FILENAMES", whole, 1);
    free(whole);
    return status;
}

int device_discover(struct device_handle handles[DEVICE_MAX_COUNT])
{
    pocl_configure();
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    if (list_platforms(platforms, &platform_count) != CL_SUCCESS)
        return 0;

    int count = 0;
    for (cl_uint p = 0; p < platform_count && p < MAX_PLATFORMS; p++) {
        cl_device_id ids[DEVICE_MAX_COUNT];
        cl_uint id_count = 0;
        if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, DEVICE_MAX_COUNT, ids, &id_count) != CL_SUCCESS)
            continue;
        for (cl_uint d = 0; d < id_count && d < DEVICE_MAX_COUNT && count < DEVICE_MAX_COUNT; d++) {
            handles[count] = (struct device_handle){ids[d], read_caps(platforms[p], ids[d])};
            const char *reason = reason_unusable(ids[d], &handles[count].caps);
            if (reason)
                log_warning("skipping %s: %s", handles[count].caps.name, reason);
            else
                count++;
        }
    }
    return count;
}

#define SEPARATORS ", \t"

static unsigned named_by(struct text word, const struct device_handle *handles, int count)
{
    unsigned devices = 0;
    for (int id = 0; id < count; id++) {
        char number[16];
        snprintf(number, sizeof number, "%d", id);
        if (text_is_word(word, number) || text_is_word(word, "all") ||
            text_is_word(word, device_type_name(handles[id].caps.type)))
            devices |= 1U << id;
    }
    return devices;
}

bool device_select(const char *list, const char *cache_dir, struct device_selection *selection, struct error *err)
{
    pocl_take_folder(cache_dir);
    int count = device_discover(selection->handles);
    if (count == 0)
        return error_set(
            err, ERROR_UNAVAILABLE,
            "found no OpenCL device. Install your GPU's OpenCL driver, or PoCL to use the CPU "
            "(apt-get install pocl-opencl-icd); a driver is found through its .icd file in /etc/OpenCL/vendors, "
            "and matmuld --check says why one did not load");

    const char *word = list && list[strspn(list, SEPARATORS)] ? list : "all";
    unsigned chosen = 0;
    for (size_t length; word += strspn(word, SEPARATORS), (length = strcspn(word, SEPARATORS)) > 0; word += length) {
        unsigned named = named_by((struct text){word, word + length}, selection->handles, count);
        if (!named)
            return error_set(err, ERROR_BAD_REQUEST,
                             "devices: '%.*s' matches no device; use gpu, cpu or an id from 0 to %d", (int)length, word,
                             count - 1);
        chosen |= named;
    }
    selection->count = 0;
    for (int id = 0; id < count; id++) {
        struct device_handle *handle = &selection->handles[id];
        if (!(chosen >> id & 1))
            continue;
        selection->ids[selection->count++] = id;
        /* If the driver would copy each job's buffers anyway, it is better to treat its memory as separate. */
        handle->caps.shares_host_memory = handle->caps.shares_host_memory && opencl_works_in_place(handle->id);
    }
    return true;
}
