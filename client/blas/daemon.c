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
#define PATIENCE_MULTIPLY_ADDS_PER_S 1e9
/* A handler for Ctrl-C often acts only once the call has returned. After a signal, the daemon is given this long, or as
   long as the program's BLAS would take. */
#define SIGNAL_PATIENCE_S 0.3

static struct {
    __typeof__(matmul_open) *open;
    __typeof__(matmul_close) *close;
    __typeof__(matmul_error) *error;
    __typeof__(matmul_set_ca_file) *set_ca_file;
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

/* In a child of fork(), their connections are still the parent's. */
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
    if (handle && LOAD(open) && LOAD(close) && LOAD(error) && LOAD(set_ca_file) && LOAD(reply_free) &&
        LOAD(gemm_for_blas))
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
    library.set_ca_file(client, settings.ca_file);
    return client;
}

static void put_client_back(struct matmul_client *client)
{
    for (int i = 0; i < MAX_IDLE_CLIENTS && client; i++)
        client = atomic_exchange(&idle_clients[i], client);
    library.close(client);
}

bool daemon_compute(const struct matmul_gemm *gemm)
{
    struct matmul_client *client = take_client();
    if (!client) {
        choice_note_failure(false, 0);
        return false;
    }
    double began_s = now_s();
    double patience_s = PATIENCE_S + multiply_adds(gemm) / PATIENCE_MULTIPLY_ADDS_PER_S;
    struct matmul_reply reply;
    bool succeeded =
        library.gemm_for_blas(client, gemm, patience_s, fmax(SIGNAL_PATIENCE_S, choice_own_time_s(gemm)), &reply);
    const struct matmul_error *error = library.error(client);
    if (succeeded) {
        choice_note_sent(gemm, now_s() - began_s, &reply);
    } else if (strcmp(error->code, OUT_OF_RANGE_CODE) == 0) {
        /* Only the program's BLAS can raise floating-point flags. Pause, since the next calls likely need that too. */
        choice_note_failure(true, now_s() - began_s);
    } else {
        say_once(strcmp(error->code, "aborted") == 0 ? "the daemon did not answer in time" : error->text);
        choice_note_failure(error->status != 0, now_s() - began_s);
    }
    library.reply_free(&reply);
    put_client_back(client);
    return succeeded;
}
