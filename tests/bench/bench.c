/* What the benchmark's sections share. */
#include "bench/bench.h"

#include <math.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/files.h"
#include "support/http.h"

void bench_record(struct bench *bench, const struct figure *figure)
{
    (void)fprintf(bench->figures, "%s\t%s\t%s\t%s\t%s\t%.6g\t%s\t%.6g\t%.3g\n", bench->handle.caps.name,
                  figure->section, figure->row, figure->mode, figure->contender, figure->value, figure->unit,
                  figure->ratio, figure->relative_error);
    (void)fflush(bench->figures);
}

void bench_fail(struct bench *bench, const char *row, const char *contender, const struct error *err)
{
    (void)fprintf(stderr, "FAILED: %s, %s: %s\n", row, contender, err->detail);
    bench->failures++;
}

bool bench_wants(const struct bench *bench, const char *row, bool for_cpu, bool for_gpu)
{
    if (bench->rows)
        return name_matches(bench->rows, row);
    return bench->on_cpu ? for_cpu : for_gpu;
}

struct daemon *bench_start_daemon(const struct bench *bench)
{
    /* The benchmark sets that variable for CLBlast's sake; the daemon is to choose its own. */
    struct daemon *daemon =
        DAEMON(.flags = LIST("--devices", text("%d", bench->device_id), "--tuning-file", bench->tuning_file),
               .env = LIST("POCL_WORK_GROUP_SPECIALIZATION"));
    const char *name = reply_string(http_get(daemon, "/v1/devices"), "devices.0.name");
    if (strcmp(name, bench->handle.caps.name) != 0)
        fail_with("the daemon's device %d is %s, not %s", bench->device_id, name, bench->handle.caps.name);
    return daemon;
}

static void record_figures(struct bench *bench, const char *section, char *lines)
{
    for (char *line; (line = strsep(&lines, "\n")) && *line;) {
        struct figure figure = {.section = section, .unit = "ms"};
        figure.row = strsep(&line, "\t");
        figure.mode = strsep(&line, "\t");
        figure.contender = strsep(&line, "\t");
        figure.value = strtod(line, &line);
        figure.ratio = strtod(line, &line);
        figure.relative_error = strtod(line, &line);
        bench_record(bench, &figure);
    }
}

static void run_script(struct bench *bench, const char *section, const char *const *words, const char *figures)
{
    setenv("no_proxy", "*", 1);
    pid_t pid;
    int status = -1;
    if (posix_spawnp(&pid, words[0], NULL, NULL, (char *const *)words, environ) == 0)
        waitpid(pid, &status, 0);
    if (status != 0)
        bench_fail(bench, section, bench->python,
                   &(struct error){.code = ERROR_INTERNAL, .detail = "the script did not finish"});
    record_figures(bench, section, file_read(figures).data);
}

void bench_run_script(struct bench *bench, const char *section, const char *const *words, const char *figures)
{
    setenv("MATMUL_URL", bench_start_daemon(bench)->url, 1);
    run_script(bench, section, words, figures);
}

void bench_run_standalone(struct bench *bench, const char *section, const char *script)
{
    const char *figures = file_write(text("%s/figures", temp_folder()), bytes_of(""));
    run_script(bench, section,
               LIST(bench->python, "-B", script, "--build", build_folder(), "--device", text("%d", bench->device_id),
                    "--rows", bench->rows ? bench->rows : "*", "--figures", figures),
               figures);
}

const char *cell_number(double value)
{
    if (isnan(value))
        return "–";
    return value >= 100 ? text("%.0f", value) : text("%#.3g", value);
}

const char *cell_ratio(double ratio)
{
    return isnan(ratio) ? "–" : text("%.2f", ratio);
}

const char *cell_error(double relative_error)
{
    return isnan(relative_error) ? "–" : text("%.1e", relative_error);
}

const char *cell_target(double value, double target, bool is_ceiling)
{
    if (target == 0)
        return "";
    bool is_met = is_ceiling ? value <= target : value >= target;
    return text("%s %g: %s", is_ceiling ? "≤" : "≥", target, isnan(value) ? "not measured" : is_met ? "met" : "missed");
}
