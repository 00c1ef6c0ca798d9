// A library whose constructor waits for a thread that uses CUDA, while the loader holds its lock.
#include "scenario.h"

#include <pthread.h>

static void *work(void *unused) {
    OK(cuEventQuery(event));
    return unused;
}

__attribute__((constructor)) static void warm_up(void) {
    static char *none[] = {"", "", NULL};
    pthread_t worker;
    arguments = none;
    start();
    spin(stream, 1, 1);
    CHECK(pthread_create(&worker, NULL, work, NULL) == 0);
    pthread_join(worker, NULL);
    OK(cuStreamSynchronize(stream));
    printf("%d\n", *word);
}
