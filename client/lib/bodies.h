/* Memory for large replies. The last one that was freed serves the next: beyond 32 MiB, malloc() maps fresh pages each
   time, and faulting those in can double a call's time. Any thread. */
#pragma once

#include <stddef.h>

/* As malloc() and free(), with which they may be mixed. */
void *matmul_body_allocate(size_t size_bytes);
void matmul_body_free(void *body);

/* Nothing is kept while no client is open. */
void matmul_bodies_count_clients(int change);
