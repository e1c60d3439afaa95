/* Finds a product that suits each recipe, then checks and times it. */
#include "tune/measure.h"

#include <math.h>

#include "base/arith.h"
#include "device/direct.h"

enum { MIN_REPEATS = 3, MAX_REPEATS = 25 };

/* A recipe may serve only one precision or one pair of transposes, so this finds the plainest form that it accepts. */
static bool find_gemm(struct measurement *measurement, const struct device_caps *caps, enum dtype dtype)
{
    static const enum precision precisions[] = {PRECISION_FULL, PRECISION_IEEE, PRECISION_TF32};
    const struct recipe *recipe = measurement->recipe;
    if (!recipe_runs_on(recipe, caps, dtype) || recipe->tuning_shape.k == 0)
        return false;
    /* A CPU runs the tiled family only on request, and would take minutes on tuning shapes that are meant for GPUs. */
    if (caps->type == DEVICE_TYPE_CPU && recipe->kernel.family == FAMILY_TILED)
        return false;
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        for (int transposes = 0; transposes < 4; transposes++) {
            struct gemm *gemm = &measurement->gemm;
            *gemm = gemm_dense(dtype, dtype == DTYPE_I8 ? DTYPE_I32 : dtype, recipe->tuning_shape, transposes & 2,
                               transposes & 1);
            gemm->method = (struct method){
                .precision = precisions[i], .family = recipe->kernel.family, .device_launch = recipe->device_launch};
            measurement->estimate_ms = recipe->estimate_s(recipe, gemm, caps) * 1e3;
            if (isfinite(measurement->estimate_ms))
                return true;
        }
    }
    return false;
}

int measurements_list(const struct device_caps *caps, struct measurement measurements[MEASUREMENT_MAX_COUNT])
{
    int count = 0;
    for (enum dtype dtype = DTYPE_F16; dtype < DTYPE_COMPUTABLE_END; dtype++) {
        for (int i = 0; i < recipe_count(); i++) {
            measurements[count] = (struct measurement){.recipe = recipe_at(i)};
            count += find_gemm(&measurements[count], caps, dtype);
        }
    }
    return count;
}

bool measurement_prepare(struct device *device, const struct measurement *measurement, struct error *err)
{
    return direct_self_test(device, measurement->recipe, &measurement->gemm, err) &&
           direct_compile(device, measurement->recipe, &measurement->gemm, err);
}

void measurement_take(struct device *device, struct measurement *measurement, struct sample *sample)
{
    struct error *err = &measurement->failure;
    if (!measurement_prepare(device, measurement, err) || !sample_prepare(sample, &measurement->gemm, err))
        return;
    sample_poison(sample);
    /* A CPU's times vary with whatever else it runs, so it gets more repeats. */
    double budget_ms = device_caps(device)->type == DEVICE_TYPE_CPU ? 100 : 20;
    struct direct_run direct = {.recipe = measurement->recipe,
                                .gemm = &measurement->gemm,
                                .blobs = {[DENSE_A] = sample->a, [DENSE_B] = sample->b, [DENSE_OUT] = sample->out},
                                .repeats =
                                    (int)fmin(MAX_REPEATS, fmax(MIN_REPEATS, budget_ms / measurement->estimate_ms))};
    double relative_error;
    if (!direct_run(device, &direct, err) || !sample_check(sample, sample->out->data, &relative_error, err))
        return;
    if (!(direct.kernel_ms > 0)) {
        error_format(err, ERROR_UNSUPPORTED, "the device's clock gave no time");
        return;
    }
    measurement->time_ms = direct.kernel_ms;
    err->code = ERROR_NONE;
}
