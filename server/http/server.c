/* Builds the shared service, and starts and stops its network threads. */
#include "http/server.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "base/arith.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/resources.h"
#include "http/net/access.h"
#include "http/net/network.h"
#include "http/routes/handlers.h"

enum { OTHER_DESCRIPTORS = 256 };

/* A small request spends most of its time on a network thread, so even a small machine gets two. */
enum { CORES_PER_THREAD = 4, LEAST_DEFAULT_THREADS = 2, MOST_DEFAULT_THREADS = 8 };

static bool read_credentials(struct service *service, struct error *err)
{
    const struct http_settings *settings = &service->settings;
    if (settings->token_file && !(service->first_tokens = tokens_read(settings->token_file, err)))
        return false;
    if (settings->token_file && service->first_tokens->count == 0)
        return bad_request(err, "token_file '%s' holds no token", settings->token_file);
    if (!settings->tls_cert != !settings->tls_key)
        return bad_request(err, "TLS needs both tls_cert and tls_key");
    return !settings->tls_cert || certificate_read(&service->certificates, settings, err);
}

/* Raises the limit on open files as far as is needed and allowed. Connections get their descriptors first. Regions get
   those that are left, and at least a quarter of OTHER_DESCRIPTORS. */
static void make_room_for_connections(struct service *service)
{
    struct http_settings *settings = &service->settings;
    int64_t needed = settings->max_connections + SURPLUS_CONNECTIONS + OTHER_DESCRIPTORS;
    rlim_t wanted = (rlim_t)needed + MAX_REGIONS;
    struct rlimit limit;
    service->region_limit = MAX_REGIONS;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted)
        return;
    limit.rlim_cur = limit.rlim_max < wanted ? limit.rlim_max : wanted;
    setrlimit(RLIMIT_NOFILE, &limit);
    int64_t missing = needed - (int64_t)limit.rlim_cur;
    service->region_limit = (int)max_i64(-missing, OTHER_DESCRIPTORS / 4);
    if (missing > 0) {
        settings->max_connections = max_i64(settings->max_connections - missing, 1);
        log_warning("max_connections is cut to %lld by the limit of %lld open files",
                    (long long)settings->max_connections, (long long)limit.rlim_cur);
    }
}

struct service *http_server_create(const struct http_settings *settings, struct error *err)
{
    struct service *service = allocate_zeroed(sizeof *service, err);
    if (!service)
        return NULL;
    service->settings = *settings;
    service->routes = route_table;
    service->listener.fd = -1;
    /* Otherwise a steady stream of requests could put off a revocation for ever. */
    service->tokens.lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    service->started_ms = clock_now_ms();
    make_room_for_connections(service);
    if (access_check_origins(settings->allow_origins, err) && read_credentials(service, err) &&
        listener_open(&service->listener, settings->listen, settings->token_file || settings->allow_anonymous, err))
        return service;
    http_server_destroy(service);
    return NULL;
}

bool http_server_start(struct service *service, struct engine *engine, struct error *err)
{
    struct http_settings *settings = &service->settings;
    service->engine = engine;
    struct token_file *tokens = service->first_tokens;
    service->first_tokens = NULL;
    if (tokens && !tokens_apply(&service->tokens, tokens, engine->callers, err))
        return false;
    if (settings->thread_count == 0)
        settings->thread_count = min_i64(
            max_i64(divide_up(usable_core_count(), CORES_PER_THREAD), LEAST_DEFAULT_THREADS), MOST_DEFAULT_THREADS);
    /* The first thread accepts connections for all the others, so it starts last and stops first. */
    for (int i = (int)settings->thread_count - 1; i >= 0; i--) {
        if (!network_start(service, i, err))
            return false;
    }
    const char *scheme = service->certificates ? "https://" : "http://";
    log_info("listening on %s%s", service->listener.unix_path ? "" : scheme, service->listener.name);
    return true;
}

void http_server_reload(struct service *service)
{
    struct error err;
    struct token_file *file;
    if (service->certificates && certificate_read(&service->certificates, &service->settings, &err))
        log_info("SIGHUP: certificate read again");
    else if (service->certificates)
        log_error("SIGHUP: keeping the old certificate: %s", err.detail);
    if (!service->settings.token_file)
        log_info("SIGHUP: there is no token_file to read again");
    else if ((file = tokens_read(service->settings.token_file, &err)) &&
             tokens_apply(&service->tokens, file, service->engine->callers, &err))
        log_write(file->count > 0 ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, "SIGHUP: tokens read again, now %d",
                  file->count);
    else
        log_error("SIGHUP: keeping the old tokens: %s", err.detail);
}

void http_server_refuse_work(struct service *service)
{
    service->draining = true;
}

bool http_server_is_busy(struct service *service)
{
    return service->unanswered > 0;
}

void http_server_stop(struct service *service)
{
    for (int i = 0; i < HTTP_MAX_THREADS; i++)
        network_stop(service->loops[i]);
    listener_close(&service->listener);
    token_file_destroy(service->tokens.file);
}

void http_server_destroy(struct service *service)
{
    for (int i = 0; i < HTTP_MAX_THREADS; i++)
        network_destroy(service->loops[i]);
    listener_close(&service->listener);
    token_file_destroy(service->first_tokens);
    certificates_destroy(service->certificates);
    free(service);
}
