#include "opencl/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "opencl/pocl.h"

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

void processor_describe(struct device_caps *caps)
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
#else
void processor_describe(struct device_caps *caps)
{
    (void)caps;
}
#endif
