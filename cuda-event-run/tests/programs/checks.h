// Checks and measurements that need no driver.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

// A failure goes to standard output, since standard error is the command's.
static inline void check(int failure, const char *file, int line, const char *text) {
    if (!failure) return;
    printf("%s:%d: %s (%d)\n", file, line, text, failure);
    fflush(stdout);
    _exit(1);
}
#define CHECK(condition) check(!(condition), __FILE__, __LINE__, #condition)
#define OK(call) check(call, __FILE__, __LINE__, #call)

static inline double milliseconds_on(clockid_t clock) {
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static inline double now(void) { return milliseconds_on(CLOCK_MONOTONIC); }

typedef struct {
    double time, cpu;
    long sleeps;
} Usage;

static inline Usage usage_so_far(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return (Usage){now(), milliseconds_on(CLOCK_THREAD_CPUTIME_ID), usage.ru_nvcsw};
}

// Prints the share of the time for which this thread has used the CPU, and how often it has slept.
static inline void print_usage_since(Usage start) {
    Usage end = usage_so_far();
    double share = (end.cpu - start.cpu) / (end.time - start.time);
    printf("%.2f %ld\n", share, end.sleeps - start.sleeps);
}

static inline const char *kernels_text(void) {
    static char text[8192];
    FILE *file = fopen(PTX_FILE, "r");
    CHECK(file && fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    return text;
}
