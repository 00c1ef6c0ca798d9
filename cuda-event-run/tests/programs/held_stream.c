// A library through which a Python program holds a stream, and so provokes a report.
#include "scenario.h"

#include <poll.h>
#include <pthread.h>

int __cxa_thread_atexit_impl(void (*)(void *), void *, void *);

void begin(void) {
    static char *none[] = {"", "", NULL};
    if (arguments) return;
    arguments = none;
    start();
}

void launch(void) {
    OK(cuCtxSetCurrent(context));
    spin(stream, 0, 0);
    OK(cuStreamSynchronize(stream));
}

// Queues a wait, which lasts until `release` if it `holds`.
void queue_wait(int holds) {
    OK(cuCtxSetCurrent(context));
    word[1] = !holds;
    OK(cuStreamWaitValue32_v2(stream, word + 1, 1, 0));
}

void poll_until_input(void) {
    struct pollfd input = {.fd = 0, .events = POLLIN};
    for (int tries = 0; poll(&input, 1, 1) == 0; tries++) {
        CHECK(cuStreamQuery(stream) == NOT_READY && tries < 30000);
    }
}

void release(void) {
    word[1] = 1;
    OK(cuStreamSynchronize(stream));
}

static void launch_over_old_frames(void *unused) {
    volatile char overwritten[16384];
    for (size_t index = 0; index < sizeof overwritten; index++) overwritten[index] = 0x55;
    launch();
}

// Leaves Python with a thread state whose frames are gone, and then launches from that thread.
void exit_thread(void) {
    __cxa_thread_atexit_impl(launch_over_old_frames, NULL, &stream);
    pthread_exit(NULL);
}
