/* What the planner knows of a device. Plain data, so plans can be made and tested without one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum device_type { DEVICE_TYPE_CPU, DEVICE_TYPE_GPU, DEVICE_TYPE_ACCELERATOR };

/* Instructions that kernels may use at the device's vector width. */
enum cpu_feature {
    CPU_I16_PAIRS = 1, /* vpmaddwd */
    CPU_I8_DOTS = 2,   /* vpdpbusd, of VNNI */
    CPU_BF16_DOTS = 4, /* vdpbf16ps */
    CPU_AMX = 8,
};

/* What one compute unit does in one clock: multiply-adds in a type, bytes to and from memory, or its share of the bytes
   that cross the bus to the host. */
enum rate { RATE_F32, RATE_F64, RATE_I32, RATE_MEMORY, RATE_BUS, RATE_COUNT };

/* Zero where not measured. */
struct device_rates {
    float of[RATE_COUNT];
};

struct device_caps {
    char name[128], vendor[64], platform[64], driver[64];
    enum device_type type;
    bool has_f64;
    bool has_device_queue;
    bool shares_host_memory;
    bool pins_host_memory; /* it has its own, and locks the host's pages without taking any of that */
    bool flushes_f32_subnormals;
    int compute_units;
    int clock_mhz;
    int vector_floats;     /* native SIMD width: 16 for AVX-512, 8 for AVX2, 4 for NEON */
    unsigned cpu_features; /* of enum cpu_feature */
    int nvidia_capability; /* 90 for Hopper; zero on any other vendor's driver */
    int64_t max_work_group_size;
    int64_t max_work_item_sizes[3];
    int64_t local_mem_bytes, max_alloc_bytes, global_mem_bytes;
    struct device_rates rates;
};

/* Rounds measured rates so coarsely that noise seldom shows, and takes each that is far above the one in `rates`.
   Returns whether any was. */
bool rates_raise(struct device_rates *rates, const struct device_rates *measured);

/* The whole device's ceilings, as a base for recipes' estimates. */
double caps_rate_per_s(const struct device_caps *caps, enum rate rate);
double caps_f32_flops_per_s(const struct device_caps *caps);
double caps_memory_bytes_per_s(const struct device_caps *caps);

/* A CPU whose driver, as Mesa's does, takes vectors apart and gives each SIMD lane a work-item. */
bool caps_lanes_are_items(const struct device_caps *caps);

/* The items of a work-group for a kernel that takes any number. */
int64_t caps_plain_group_items(const struct device_caps *caps);

const char *device_type_name(enum device_type type); /* "gpu" */
