/* Sends calls through libmatmul. That is loaded only when the first is sent: preloaded, its libcurl and OpenSSL would
   slow every process's start, and take the place of those that the program brings. */
#include <dlfcn.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "blas/stand_in.h"
#include "lib/for_blas.h"

enum { MAX_IDLE_CLIENTS = 16 };

/* A daemon that has not answered by then has stopped, or is no faster than one slow core. */
#define PATIENCE_S 30
#define PATIENCE_STEPS_PER_S 1e9
/* A handler for Ctrl-C often acts only once the call has returned. After a signal, the daemon is given this long, or as
   long as the program's BLAS would take. */
#define SIGNAL_PATIENCE_S 0.3

static struct {
    __typeof__(matmul_open) *open;
    __typeof__(matmul_close) *close;
    __typeof__(matmul_error) *error;
    __typeof__(matmul_set_retry_s) *set_retry_s;
    __typeof__(matmul_set_ca_file) *set_ca_file;
    __typeof__(matmul_set_progress) *set_progress;
    __typeof__(matmul_was_interrupted) *was_interrupted;
    __typeof__(matmul_gemm_for_blas) *gemm_for_blas;
    __typeof__(matmul_reply_free) *reply_free;
} library;

static _Atomic(struct matmul_client *) idle_clients[MAX_IDLE_CLIENTS];

static void say_once(const char *reason)
{
    static atomic_flag has_spoken = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_spoken))
        fprintf(stderr, "matmul: using the program's own BLAS: %.*s\n", (int)strcspn(reason, "\r\n"), reason);
}

/* Their connections are the parent's. */
static void forget_clients(void)
{
    for (int i = 0; i < MAX_IDLE_CLIENTS; i++)
        idle_clients[i] = NULL;
}

static void load_library(void)
{
    Dl_info here;
    char path[PATH_MAX];
    const char *slash = dladdr(&settings, &here) ? strrchr(here.dli_fname, '/') : NULL;
    snprintf(path, sizeof path, "%.*slibmatmul.so.0", slash ? (int)(slash + 1 - here.dli_fname) : 0,
             slash ? here.dli_fname : "");
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
#define LOAD(name) (library.name = dlsym(handle, "matmul_" #name))
    if (handle && LOAD(open) && LOAD(close) && LOAD(error) && LOAD(set_retry_s) && LOAD(set_ca_file) &&
        LOAD(set_progress) && LOAD(reply_free) && LOAD(was_interrupted) && LOAD(gemm_for_blas))
        pthread_atfork(NULL, NULL, forget_clients);
    else
        say_once(dlerror());
}

static struct matmul_client *take_client(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    struct matmul_client *client = NULL;
    for (int i = 0; i < MAX_IDLE_CLIENTS && !client; i++)
        client = atomic_exchange(&idle_clients[i], NULL);
    if (client || !library.gemm_for_blas || !(client = library.open(settings.url, settings.token)))
        return client;
    library.set_retry_s(client, 0);
    library.set_ca_file(client, settings.ca_file);
    return client;
}

static void put_client_back(struct matmul_client *client)
{
    for (int i = 0; i < MAX_IDLE_CLIENTS && client; i++)
        client = atomic_exchange(&idle_clients[i], client);
    library.close(client);
}

struct patience {
    const struct matmul_client *client;
    double deadline_s, after_signal_s;
};

static bool is_in_time(void *context, int64_t sent_bytes, int64_t send_total, int64_t received_bytes,
                       int64_t receive_total)
{
    (void)sent_bytes, (void)send_total, (void)received_bytes, (void)receive_total;
    struct patience *patience = context;
    if (library.was_interrupted(patience->client))
        patience->deadline_s = fmin(patience->deadline_s, now_s() + patience->after_signal_s);
    return now_s() < patience->deadline_s;
}

bool daemon_compute(const struct matmul_gemm *gemm)
{
    struct matmul_client *client = take_client();
    if (!client) {
        choice_note_failure(false);
        return false;
    }
    double began_s = now_s();
    double steps = (double)gemm->m * (double)gemm->n * (double)gemm->k;
    struct patience patience = {client, began_s + PATIENCE_S + steps / PATIENCE_STEPS_PER_S,
                                fmax(SIGNAL_PATIENCE_S, choice_own_time_s(gemm))};
    library.set_progress(client, is_in_time, &patience);
    struct matmul_reply reply;
    bool succeeded = library.gemm_for_blas(client, gemm, &reply);
    const struct matmul_error *error = library.error(client);
    if (succeeded) {
        choice_note_sent(gemm, now_s() - began_s, &reply);
    } else if (strcmp(error->code, OUT_OF_RANGE_CODE) == 0) {
        /* Only the program's BLAS can raise its flags and traps. The next calls are likely to hold such numbers too. */
        choice_note_failure(true);
    } else {
        say_once(strcmp(error->code, "aborted") == 0 ? "the daemon did not answer in time" : error->text);
        choice_note_failure(error->status != 0);
    }
    library.reply_free(&reply);
    put_client_back(client);
    return succeeded;
}
