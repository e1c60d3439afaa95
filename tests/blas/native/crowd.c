/* Threads make their first BLAS call together, while a library that is being loaded makes one in its constructor.
   The threads call the first two libraries in turn, and the third is constructor.c. Prints the answers. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { THREAD_COUNT = 16, DEADLOCK_S = 60 };

static pthread_barrier_t start;

static struct caller {
    pthread_t thread;
    int (*which_blas)(void), answer;
} callers[THREAD_COUNT];

static void *call(void *context)
{
    struct caller *caller = context;
    pthread_barrier_wait(&start);
    caller->answer = caller->which_blas();
    return NULL;
}

/* The constructor calls this with the loader's lock held. The pause lets a thread get as far as waiting for that. */
void release_threads(void)
{
    pthread_barrier_wait(&start);
    usleep(100000);
}

int main(int argc, char **argv)
{
    alarm(DEADLOCK_S);
    if (argc != 4 || pthread_barrier_init(&start, NULL, THREAD_COUNT + 1) != 0)
        return 1;
    for (int i = 0; i < THREAD_COUNT; i++) {
        void *library = dlopen(argv[1 + i % 2], RTLD_NOW);
        callers[i].which_blas = library ? dlsym(library, "which_blas") : NULL;
        if (!callers[i].which_blas || pthread_create(&callers[i].thread, NULL, call, &callers[i]) != 0)
            return 1;
    }
    if (!dlopen(argv[3], RTLD_NOW))
        return 1;
    for (int i = 0; i < THREAD_COUNT; i++) {
        pthread_join(callers[i].thread, NULL);
        printf("%d", callers[i].answer);
    }
    return 0;
}
