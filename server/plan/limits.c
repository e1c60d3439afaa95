#include "plan/limits.h"

#include <inttypes.h>

static bool check_work_group(const struct method *method, const struct device_caps *caps, struct error *err)
{
    int64_t cols = method->work_group[0], rows = method->work_group[1];
    if (cols && method->family != FAMILY_AUTO && method->family != FAMILY_NAIVE)
        return error_set(err, ERROR_BAD_REQUEST, "work_group is for kernel=naive; kernel=%s plans its own",
                         family_name(method->family));
    if (cols && rows > caps->max_work_group_size / cols)
        return error_set(err, ERROR_DEVICE_LIMIT,
                         "work_group=%" PRId64 "x%" PRId64 " has %.0f items but max_work_group_size on %s is %" PRId64,
                         cols, rows, (double)cols * (double)rows, caps->name, caps->max_work_group_size);
    if (cols > caps->max_work_item_sizes[0] || rows > caps->max_work_item_sizes[1])
        return error_set(err, ERROR_DEVICE_LIMIT,
                         "work_group=%" PRId64 "x%" PRId64 " is over the largest extents on %s, %" PRId64 "x%" PRId64,
                         cols, rows, caps->name, caps->max_work_item_sizes[0], caps->max_work_item_sizes[1]);
    return true;
}

bool limits_check(const struct problem *problem, const struct target *target, struct error *err)
{
    const struct device_caps *caps = &target->caps;
    if (!caps->has_f64 && (problem->dtype == DTYPE_F64 || problem->dtype == DTYPE_C128))
        return error_set(err, ERROR_UNSUPPORTED, "%s has no %s; try dtype=%s", caps->name, dtype_name(problem->dtype),
                         problem->dtype == DTYPE_F64 ? "f32" : "c64");
    if (problem->method.device_launch && !caps->has_device_queue)
        return error_set(err, ERROR_UNSUPPORTED, "launch=device needs a device-side queue, and %s has none",
                         caps->name);
    if (!target_serves(target, problem->method.family, problem->dtype))
        return error_set(err, ERROR_UNSUPPORTED, "kernel=%s is not available for %s on %s",
                         family_name(problem->method.family), dtype_name(problem->dtype), caps->name);
    for (enum output output = OUTPUT_RESULT; output < OUTPUT_COUNT; output++) {
        int64_t size_bytes = problem_writes(problem, output) ? view_size_bytes(&problem->outputs[output].view) : 0;
        if (size_bytes > caps->max_alloc_bytes)
            return error_set(err, ERROR_DEVICE_LIMIT,
                             "the result takes %" PRId64 " bytes but max_alloc_bytes on %s is %" PRId64, size_bytes,
                             caps->name, caps->max_alloc_bytes);
    }
    return check_work_group(&problem->method, caps, err);
}
