// Measures a device: how fast it multiplies and adds in DTYPE, and how fast its memory is.
#include "common/types.clh"

#define CHAINS 8 // independent dependency chains, so that throughput is measured and not latency

kernel void multiply_add(global sum_t *out, int steps)
{
    sum_t values[CHAINS], factor = IS_INTEGER ? steps + 2 : 1 / (sum_t)(steps + 2), total = 0;
#pragma unroll
    for (int i = 0; i < CHAINS; i++)
        values[i] = get_local_id(0) + i;
    for (int step = 0; step < steps; step++) {
        // Integers multiply each other, or a compiler would fold a whole chain into one product.
#pragma unroll
        for (int i = 0; i < PROBE_STEP_MULTIPLY_ADDS; i++)
            values[i % CHAINS] = values[i % CHAINS] * (IS_INTEGER ? values[(i + 3) % CHAINS] : factor) + factor;
    }
#pragma unroll
    for (int i = 0; i < CHAINS; i++)
        total += values[i];
    out[get_global_id(0)] = total;
}

// Reads and writes each byte once. What memory holds does not matter.
kernel void stream(global uint4 *data, int salt)
{
    data[get_global_id(0)] ^= salt;
}

// Writes how many turns a loop took. Each goes through memory, so that no compiler can work that out.
kernel void count_turns(volatile global int *turns, int steps)
{
    *turns = 0;
    for (int i = 0; i < steps; i++)
        *turns += 1;
}
