/* Wires the daemon together, takes its signals, and shuts it down in order. */
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "config.h"
#include "http/server.h"
#include "opencl/compile_apart.h"
#include "tune/checkup.h"
#include "tune/compile_child.h"
#include "tune/tune.h"

enum { EXIT_USAGE = 2, DRAIN_POLL_NS = 5000000, LAST_REPLIES_MS = 1000 };

/* OpenCL runtimes replace signal handlers, so signals stay blocked in every thread and main() asks for them. */
static sigset_t block_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    /* Blocked but never taken: a closed peer or a file size limit is an error of the call that met it. */
    sigset_t blocked = signals;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    return signals;
}

/* Another SIGTERM or SIGINT ends the wait. */
static void await_work(struct service *server, struct engine *engine, const sigset_t *signals, double limit_ms)
{
    double deadline_ms = clock_now_ms() + limit_ms;
    while ((http_server_is_busy(server) || engine->queued + engine->running > 0) && clock_now_ms() < deadline_ms) {
        int number = sigtimedwait(signals, NULL, &(struct timespec){.tv_nsec = DRAIN_POLL_NS});
        if (number == SIGTERM || number == SIGINT)
            return;
    }
}

static void drain(struct service *server, struct engine *engine, const sigset_t *signals, double drain_s)
{
    http_server_refuse_work(server);
    log_info("draining for at most %g s", drain_s);
    await_work(server, engine, signals, drain_s * 1e3);
    engine_drain(engine);
    await_work(server, engine, signals, LAST_REPLIES_MS);
}

static bool serve(const struct config *config, struct error *err)
{
    sigset_t signals = block_signals();
    compile_apart_enable();
    struct service *server = http_server_create(&config->http, err);
    if (!server)
        return false;
    struct engine *engine = engine_create(&config->engine, err);
    bool started = engine && log_start_writer(err) && http_server_start(server, engine, err);
    if (started) {
        for (int number; sigwait(&signals, &number) == 0 && number == SIGHUP;)
            http_server_reload(server);
        drain(server, engine, &signals, config->drain_s);
    } else if (engine) {
        engine_drain(engine);
    }
    http_server_stop(server);
    engine_destroy(engine);
    http_server_destroy(server);
    log_stop_writer();
    if (started)
        log_info("stopped");
    return started;
}

static bool act(const struct config *config, struct error *err)
{
    switch (config->action) {
    case CONFIG_HELP:
        config_print_help(stdout);
        return true;
    case CONFIG_VERSION:
        puts("matmuld " MATMULD_VERSION);
        return true;
    case CONFIG_TUNE:
        return tune_run(config->engine.devices, config->engine.cache_dir, config->engine.tuning_file, err);
    case CONFIG_CHECK:
        return checkup_run(config->engine.devices, config->engine.cache_dir, config->engine.watchdog_s, err);
    default:
        return serve(config, err);
    }
}

int main(int argc, char **argv)
{
    if (compile_child_is_meant(argc, argv)) {
        compile_child_run(argv);
        return EXIT_FAILURE;
    }
    struct config config;
    struct error err;
    bool loaded = config_load(&config, argc, argv, &err);
    log_set_format(config.log_format);
    bool succeeded = loaded && act(&config, &err);
    if (!succeeded)
        log_error("%s", err.detail);
    config_release(&config);
    return succeeded ? EXIT_SUCCESS : loaded ? EXIT_FAILURE : EXIT_USAGE;
}
