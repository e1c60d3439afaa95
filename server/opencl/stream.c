#include "opencl/stream.h"

#include "base/arith.h"

int stream_last_buffer_needed(const struct plan *plan, int first_launch)
{
    int64_t last = 0;
    for (int i = first_launch; i < plan->launch_count; i++) {
        const struct launch *launch = &plan->launches[i];
        if (i > first_launch && launch->begins_slice)
            return (int)last;
        for (int arg = 0; arg < launch->arg_count; arg++)
            last = max_i64(last, launch->args[arg].buffer);
    }
    return plan->buffer_count - 1;
}

/* A buffer that no launch uses counts as used by the last. */
static int last_use(const struct plan *plan, int buffer)
{
    for (int i = plan->launch_count - 1; i >= 0; i--)
        for (int arg = 0; arg < plan->launches[i].arg_count; arg++)
            if (plan->launches[i].args[arg].buffer == buffer)
                return i;
    return plan->launch_count - 1;
}

bool stream_finishes_buffer(const struct plan *plan, int buffer, int first_launch, int end_launch)
{
    int last = last_use(plan, buffer);
    return first_launch <= last && last < end_launch;
}
