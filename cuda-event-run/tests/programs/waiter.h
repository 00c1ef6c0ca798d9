// A thread that makes one blocking call, while the main thread interferes.
#include <pthread.h>
#include <sys/syscall.h>

static pthread_t waiter;
static _Atomic int waiter_id, has_returned;
static void (*blocking_call)(void);

static inline void *run_waiter(void *unused) {
    OK(cuCtxSetCurrent(context));
    waiter_id = syscall(SYS_gettid);
    blocking_call();
    has_returned = 1;
    return unused;
}

static inline int is_waiter_asleep(void) {
    char path[64], state = 0;
    sprintf(path, "/proc/self/task/%d/stat", waiter_id);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    int fields = fscanf(file, "%*d (%*[^)]) %c", &state);
    fclose(file);
    return fields == 1 && state == 'S';
}

// Returns once the call has ended or is well under way, which shows as spinning or as sleep.
static inline void start_waiter(void (*call)(void)) {
    clockid_t clock;
    blocking_call = call;
    waiter_id = has_returned = 0;
    CHECK(pthread_create(&waiter, NULL, run_waiter, NULL) == 0);
    while (!waiter_id) usleep(1000);
    if (pthread_getcpuclockid(waiter, &clock) != 0) return;
    double spun = milliseconds_on(clock) + 20;
    for (int asleep = 0; asleep < 20 && milliseconds_on(clock) < spun && !has_returned;) {
        usleep(1000);
        asleep += is_waiter_asleep();
    }
}

static inline void join_waiter(void) { pthread_join(waiter, NULL); }
