/* What the peers share: loading a library, and BLAS's way of describing operands. */
#include "bench/peer.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct peer *peer_open_vendor(const struct device_caps *caps, struct error *err)
{
    if (caps->type == DEVICE_TYPE_CPU)
        return openblas_open(err);
    if (caps->nvidia_capability)
        return cublas_open(err);
    error_format(err, ERROR_UNSUPPORTED, "no vendor's library is known for %s", caps->name);
    return NULL;
}

void peer_close(struct peer *peer)
{
    if (peer)
        peer->close(peer);
}

void peer_settle(const struct peer *peer)
{
    if (peer->linger_ms)
        usleep(peer->linger_ms * 1000);
}

bool peer_bind(const char *variable, const char *const *names, const struct symbol *symbols, struct error *err)
{
    const char *chosen[] = {getenv(variable), NULL};
    void *library = NULL;
    for (const char *const *name = chosen[0] && *chosen[0] ? chosen : names; *name && !library; name++)
        library = dlopen(*name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(err, ERROR_UNAVAILABLE, "%s; %s can name the library", dlerror(), variable);
    for (const struct symbol *symbol = symbols; symbol->name; symbol++) {
        void *address = dlsym(library, symbol->name);
        if (!address)
            return error_set(err, ERROR_UNAVAILABLE, "%s", dlerror());
        memcpy(symbol->function, (const void *)&address, sizeof address);
    }
    return true;
}

struct blas_operand blas_operand(const struct matrix *matrix, int64_t rows, int64_t cols)
{
    /* A single row or column is the same bytes either way. */
    bool transposed = rows > 1 && cols > 1 && matrix->col_stride != 1;
    return (struct blas_operand){.transposed = transposed, .leading = (int)(transposed ? rows : cols)};
}

struct blas_scalars blas_scalars(enum dtype dtype)
{
    struct blas_scalars scalars = {0};
    dtype_store(dtype_accumulator(dtype), scalars.alpha, 0, scalar_from_integer(1));
    return scalars;
}
