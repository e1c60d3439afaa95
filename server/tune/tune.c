/* Tunes the selected devices one after another, saving the table after each. */
#include "tune/tune.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/text_file.h"
#include "opencl/compile_apart.h"
#include "opencl/selection.h"
#include "recipes/tuning.h"
#include "tune/progress.h"
#include "tune/table.h"
#include "tune/warm.h"

struct tuner {
    const char *cache_dir, *path;
    char *text; /* the file as it stands; NULL while there is none */
    struct device_selection selection;
    struct sample sample;
    struct measurement measurements[MEASUREMENT_MAX_COUNT];
    int count;
};

/* A file that does not parse as a table may be some other file, so it is never overwritten. */
static bool read_old_table(struct tuner *tuner, struct error *err)
{
    struct error reason;
    tuner->text = text_file_read(tuner->path, "the file", &reason);
    bool is_usable = tuner->text ? tuning_parse(&(struct tuning){0}, &(struct device_caps){0}, tuner->text, &reason)
                                 : reason.code == ERROR_NOT_FOUND;
    return is_usable ||
           error_set(err, reason.code, "will not replace %s: %s. Mend or remove it first", tuner->path, reason.detail);
}

/* Returns how many were timed. */
static int measure_all(struct tuner *tuner, struct device *device)
{
    struct progress progress = progress_begin("timing");
    int timed = 0;
    for (int i = 0; i < tuner->count; i++) {
        struct measurement *measurement = &tuner->measurements[i];
        char item[96];
        (void)snprintf(item, sizeof item, "%s in %s", measurement->recipe->kernel.name,
                       dtype_name(measurement->gemm.dtype));
        progress_show(&progress, i, tuner->count, item);
        measurement_take(device, measurement, &tuner->sample);
        progress_clear(&progress);
        if (measurement->failure.code == ERROR_NONE)
            timed++;
        else
            log_warning("%s failed: %s", item, measurement->failure.detail);
    }
    return timed;
}

static bool save_table(struct tuner *tuner, const struct device_caps *caps, struct error *err)
{
    char *text = NULL;
    size_t size_bytes;
    FILE *out = open_memstream(&text, &size_bytes);
    if (!out)
        return error_out_of_memory(err);
    if (tuner->text)
        table_copy_without(out, tuner->text, caps);
    table_write(out, caps, tuner->measurements, tuner->count);
    bool is_whole = !ferror(out);
    is_whole = fclose(out) == 0 && is_whole && text;
    free(tuner->text);
    tuner->text = text;
    return is_whole ? table_save(tuner->path, text, err) : error_out_of_memory(err);
}

static bool tune_device(struct tuner *tuner, const struct device_handle *handle, struct error *err)
{
    struct device *device = device_open(handle, tuner->cache_dir, err);
    if (!device)
        return false;
    tuner->count = measurements_list(device_caps(device), tuner->measurements);
    log_info("timing %d pairs of a recipe and a type on %s", tuner->count, handle->caps.name);
    int timed = measure_all(tuner, device);
    device_close(device);
    if (timed == 0)
        return error_set(err, ERROR_DEVICE_ERROR, "no recipe works on %s", handle->caps.name);
    if (!save_table(tuner, &handle->caps, err))
        return false;
    log_info("wrote %d factors for %s to %s", timed, handle->caps.name, tuner->path);
    return true;
}

static bool tune_selected(struct tuner *tuner, const char *devices, struct error *err)
{
    if (!read_old_table(tuner, err) || !table_prepare_folder(tuner->path, err))
        return false;
    if (tuner->cache_dir)
        warm_program_cache(devices, tuner->cache_dir);
    compile_apart_enable();
    if (!device_select(devices, tuner->cache_dir, &tuner->selection, err))
        return false;
    /* If one device fails, the others are still tuned. */
    bool succeeded = true;
    for (int i = 0; i < tuner->selection.count; i++) {
        struct error failure;
        if (tune_device(tuner, &tuner->selection.handles[tuner->selection.ids[i]], &failure))
            continue;
        if (!succeeded)
            log_error("%s", err->detail);
        *err = failure;
        succeeded = false;
    }
    return succeeded;
}

bool tune_run(const char *devices, const char *cache_dir, const char *tuning_file, struct error *err)
{
    if (!tuning_file)
        return error_set(err, ERROR_BAD_REQUEST, "--tune needs somewhere to write: set tuning_file or cache_dir");
    struct tuner *tuner = calloc(1, sizeof *tuner);
    if (!tuner)
        return error_out_of_memory(err);
    tuner->cache_dir = cache_dir;
    tuner->path = tuning_file;
    bool tuned = tune_selected(tuner, devices, err);
    sample_release(&tuner->sample);
    free(tuner->text);
    free(tuner);
    return tuned;
}
