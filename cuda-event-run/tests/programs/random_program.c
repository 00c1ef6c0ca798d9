// Runs a random program for each seed among its arguments, and prints every code and every datum.
//
// What it prints depends on the seed alone. Each buffer has one thread at a time, which orders all
// its uses with events, and keeps a model of it on the host. Threads share streams, but that
// changes only when work runs.
#include "checks.h"
#include "driver.h"

#include <pthread.h>

enum { THREADS = 3, BUFFERS_EACH = 2, BUFFERS = THREADS * BUFFERS_EACH, PHASES = 6, ACTIONS = 20 };
enum { WORDS = 8, BYTES = 4 * WORDS };
// The driver may refuse a 2D copy with a smaller pitch.
enum { PITCH = 512 };

// The driver can crash if a capture meets the legacy stream or a call on the whole context. So a
// phase has either captures or those, unless one thread has it alone.
typedef enum { NO_CAPTURES, CAPTURES, ALONE } Phase;

typedef struct {
    Wide on_device;
    unsigned model[WORDS], expected_flag;
    // These are pinned. A kernel stores into the flag.
    unsigned *downloaded, *flag;
    // The latest work is in this stream, or else is before the event.
    Handle stream, event;
} Buffer;

typedef struct {
    enum { STIR, FILL, COPY, COPY_2D, SPIN, KINDS } kind;
    unsigned place, value;
    Wide nanoseconds;
} Operation;

static Handle context, spin, stir, shared_streams[2];
static Buffer buffers[BUFFERS];
static pthread_barrier_t barrier;
static Wide seed;
static char *logs[THREADS];

static __thread Wide random_state;
static __thread Phase phase;
static __thread Handle own_streams[2];
static __thread FILE *log_file;

static int logged(const char *call, int code) {
    fprintf(log_file, "%.*s %d\n", (int)strcspn(call, "("), call, code);
    return code;
}
#define MAY_FAIL(call) logged(#call, call)
#define DO(call) OK(logged(#call, call))

// This is SplitMix64.
static unsigned next(Wide *state) {
    Wide mixed = *state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return (mixed ^ mixed >> 31) >> 32;
}

static unsigned below(unsigned limit) { return next(&random_state) % limit; }

static Handle new_event(void) {
    Handle event;
    int flags[] = {TIMED, UNTIMED, UNTIMED, UNTIMED | BLOCKING_SYNC};
    DO(cuEventCreate(&event, flags[below(4)]));
    return event;
}

static Handle any_stream(void) {
    Handle all[] = {own_streams[0], own_streams[1], shared_streams[0], shared_streams[1],
                    PER_THREAD, LEGACY};
    return all[below(phase == CAPTURES ? 5 : 6)];
}

// The legacy stream has two handles.
static Handle spelled(Handle stream) { return stream == LEGACY && below(2) ? NULL : stream; }

static void leave_stream(Buffer *buffer) {
    if (buffer->stream) DO(cuEventRecord(buffer->event, spelled(buffer->stream)));
    buffer->stream = NULL;
}

static void move_to(Buffer *buffer, Handle stream) {
    if (buffer->stream == stream) return;
    leave_stream(buffer);
    DO(below(5) ? cuStreamWaitEvent(spelled(stream), buffer->event, 0)
                : cuEventSynchronize(buffer->event));
    buffer->stream = stream;
    if (below(4) == 0) {
        DO(cuEventDestroy_v2(buffer->event));
        buffer->event = new_event();
    }
}

static int launch(Handle kernel, int threads, Handle stream, void **parameters) {
    if (stream == PER_THREAD && below(2)) {
        return cuLaunchKernel_ptsz(kernel, 1, 1, 1, threads, 1, 1, 0, NULL, parameters, NULL);
    }
    return cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, spelled(stream), parameters, NULL);
}

// A spin is long enough for the command to take the wait that follows it.
static Operation operation_of(int kind) {
    Operation operation = {kind, below(WORDS / 2)};
    operation.value = next(&random_state);
    operation.nanoseconds = 300000 + below(2700000);
    return operation;
}

// A copy takes one word from the first half of the buffer to the second, or two in 2D.
static void queue(Operation it, Buffer *buffer, Handle stream) {
    Wide start = buffer->on_device, word = start + 4 * it.place;
    Copy2d copy = {{.memory_type = ON_DEVICE, .device = start, .pitch = PITCH},
                   {.memory_type = ON_DEVICE, .device = start + BYTES / 2, .pitch = PITCH}, 8, 1};
    unsigned rounds = 1 + it.place;
    int is_plain = stream == LEGACY && below(2);
    switch (it.kind) {
    case STIR: DO(launch(stir, WORDS, stream, (void *[]){&start, &rounds})); break;
    case FILL:
        if (is_plain) DO(cuMemsetD32_v2(word, it.value, 1));
        else DO(cuMemsetD32Async(word, it.value, 1, spelled(stream)));
        break;
    case COPY:
        if (is_plain) DO(cuMemcpyDtoD_v2(word + BYTES / 2, word, 4));
        else DO(cuMemcpyDtoDAsync_v2(word + BYTES / 2, word, 4, spelled(stream)));
        break;
    case COPY_2D: DO(cuMemcpy2DAsync_v2(&copy, spelled(stream))); break;
    default: DO(launch(spin, 1, stream, (void *[]){&it.nanoseconds, &buffer->flag, &it.value}));
    }
}

static void apply_to_model(Operation it, Buffer *buffer) {
    unsigned *model = buffer->model;
    switch (it.kind) {
    case STIR:
        for (int round = 0; round <= it.place; round++) {
            for (unsigned *x = model; x < model + WORDS; x++) *x = (*x ^ *x >> 15) * 0x2c1b3c6d + 1;
        }
        break;
    case FILL: model[it.place] = it.value; break;
    case COPY: model[WORDS / 2 + it.place] = model[it.place]; break;
    case COPY_2D: model[WORDS / 2] = model[0], model[WORDS / 2 + 1] = model[1]; break;
    default: buffer->expected_flag = it.value;
    }
}

static void operate(Buffer *buffer, int kind) {
    Operation operation = operation_of(kind);
    queue(operation, buffer, buffer->stream);
    apply_to_model(operation, buffer);
}

static void compare(Buffer *buffer, const unsigned *seen) {
    unsigned flag = *(volatile unsigned *)buffer->flag;
    for (int index = 0; index < WORDS; index++) fprintf(log_file, "%08x ", seen[index]);
    fprintf(log_file, "flag %08x\n", flag);
    if (flag != buffer->expected_flag || memcmp(seen, buffer->model, BYTES) != 0) {
        fprintf(log_file, "wrong data\n");
    }
}

static int poll(Handle event) {
    int code;
    while ((code = cuEventQuery(event)) == NOT_READY) usleep(100);
    return code;
}

static void download_and_wait(Buffer *buffer) {
    Handle stream = buffer->stream;
    if (below(2)) operate(buffer, SPIN);
    DO(cuMemcpyDtoHAsync_v2(buffer->downloaded, buffer->on_device, BYTES, spelled(stream)));
    if (below(2)) operate(buffer, SPIN);
    int way = below(phase == CAPTURES ? 5 : 6);
    if (way == 0 && stream == PER_THREAD) {
        DO(cuStreamSynchronize_ptsz(NULL));
    } else if (way <= 1) {
        DO(cuStreamSynchronize(spelled(stream)));
        if (stream == own_streams[0]) DO(cuStreamQuery(stream));
    } else if (way <= 3) {
        leave_stream(buffer);
        if (way == 2) DO(cuEventSynchronize(buffer->event));
        DO(poll(buffer->event));
    } else if (way == 4) {
        move_to(buffer, any_stream());
        DO(cuStreamSynchronize(spelled(buffer->stream)));
    } else {
        DO(cuCtxSynchronize());
    }
    compare(buffer, buffer->downloaded);
}

static void download_blocking(Buffer *buffer) {
    unsigned pageable[WORDS], *to = below(2) ? pageable : buffer->downloaded;
    if (below(2)) operate(buffer, SPIN);
    if (buffer->stream == LEGACY) DO(cuMemcpyDtoH_v2(to, buffer->on_device, BYTES));
    else if (buffer->stream == PER_THREAD) DO(cuMemcpyDtoH_v2_ptds(to, buffer->on_device, BYTES));
    else DO(cuMemcpyDtoHAsync_v2(to = pageable, buffer->on_device, BYTES, buffer->stream));
    compare(buffer, to);
}

// The driver has read the source by the time that the call returns.
static void upload(Buffer *buffer) {
    static __thread unsigned pageable[WORDS];
    for (int at = 0; at < WORDS; at++) pageable[at] = buffer->model[at] += next(&random_state);
    if (buffer->stream == LEGACY) DO(cuMemcpyHtoD_v2(buffer->on_device, pageable, BYTES));
    else DO(cuMemcpyHtoDAsync_v2(buffer->on_device, pageable, BYTES, buffer->stream));
    memset(pageable, 0, BYTES);
}

static void follow_in_capture(Handle follower, Handle leader) {
    Handle event = new_event();
    DO(cuEventRecord(event, leader));
    DO(cuStreamWaitEvent(follower, event, 0));
    DO(cuEventDestroy_v2(event));
}

// A global capture would forbid the other threads' waits.
static void begin_capture(void) {
    int mode = phase == ALONE ? GLOBAL_CAPTURE : below(2) ? THREAD_CAPTURE : RELAXED_CAPTURE;
    DO(cuStreamBeginCapture_v2(own_streams[0], mode));
}

static void capture_and_replay(Buffer *buffer) {
    Operation operations[4];
    Handle graph, executable;
    size_t nodes;
    int count = 1 + below(4), forks = below(2);
    begin_capture();
    if (forks) follow_in_capture(own_streams[1], own_streams[0]);
    for (int index = 0; index < count; index++) {
        queue(operations[index] = operation_of(below(KINDS)), buffer, own_streams[forks]);
    }
    // This gives the command's thread a chance to harm the capture.
    if (below(2)) usleep(2000);
    if (forks) follow_in_capture(own_streams[0], own_streams[1]);
    DO(cuStreamEndCapture(own_streams[0], &graph));
    DO(cuGraphGetNodes(graph, NULL, &nodes));
    fprintf(log_file, "%zu nodes\n", nodes);
    DO(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int replays = 1 + below(3); replays > 0; replays--) {
        DO(cuGraphLaunch(executable, spelled(buffer->stream)));
        for (int index = 0; index < count; index++) apply_to_model(operations[index], buffer);
    }
    DO(cuGraphExecDestroy(executable));
    DO(cuGraphDestroy(graph));
}

static void fail(Buffer *buffer) {
    Handle unused, stream = spelled(buffer->stream);
    unsigned rounds = 1, pageable;
    float time;
    switch (below(phase == NO_CAPTURES ? 6 : 8)) {
    case 0: MAY_FAIL(launch(stir, 0, stream, (void *[]){&buffer->on_device, &rounds})); break;
    case 1: MAY_FAIL(cuMemsetD32Async(0, 1, 1, stream)); break;
    case 2: MAY_FAIL(cuMemcpyDtoHAsync_v2(&pageable, 0, 4, stream)); break;
    case 3: MAY_FAIL(cuEventRecordWithFlags(buffer->event, stream, EXTERNAL)); break;
    case 4: MAY_FAIL(cuStreamEndCapture(own_streams[0], &unused)); break;
    case 5:
        DO(cuEventCreate(&unused, UNTIMED));
        MAY_FAIL(cuEventElapsedTime(&time, unused, unused));
        MAY_FAIL(cuEventSynchronize(unused));
        DO(cuEventDestroy_v2(unused));
        break;
    default:
        begin_capture();
        queue(operation_of(STIR), buffer, own_streams[0]);
        if (phase == ALONE && below(2)) MAY_FAIL(cuCtxSynchronize());
        else MAY_FAIL(cuStreamSynchronize(own_streams[0]));
        MAY_FAIL(cuStreamEndCapture(own_streams[0], &unused));
    }
}

// The stream may still have work, which must run all the same.
static void replace_stream(Buffer *mine) {
    for (int index = 0; index < BUFFERS_EACH; index++) leave_stream(mine + index);
    Handle *replaced = own_streams + below(2);
    DO(cuStreamDestroy_v2(*replaced));
    DO(cuStreamCreate(replaced, NON_BLOCKING_STREAM));
}

static void act(Buffer *mine) {
    Buffer *buffer = mine + below(BUFFERS_EACH);
    if (!buffer->stream || below(2)) move_to(buffer, any_stream());
    int choice = below(20);
    if (choice < 4) download_and_wait(buffer);
    else if (choice < 6) download_blocking(buffer);
    else if (choice < 7) upload(buffer);
    else if (choice < 8) replace_stream(mine);
    else if (choice < 10) fail(buffer);
    else if (choice < 11) for (int left = 100 + below(300); left > 0; left--) operate(buffer, STIR);
    else if (choice < 14 && phase != NO_CAPTURES) capture_and_replay(buffer);
    else operate(buffer, below(KINDS));
}

static void *run_thread(void *argument) {
    size_t thread = (size_t)argument, log_size;
    // Every thread draws the same phases from this.
    Wide phases = seed;
    random_state = seed << 8 | (thread + 1);
    log_file = open_memstream(logs + thread, &log_size);
    DO(cuCtxSetCurrent(context));
    for (int at = 0; at < 2; at++) DO(cuStreamCreate(own_streams + at, NON_BLOCKING_STREAM));
    for (int index = 0; index < PHASES; index++) {
        // The buffers come from another thread, with their work and their events still pending.
        Buffer *mine = buffers + (thread + index) % THREADS * BUFFERS_EACH;
        phase = (Phase[]){NO_CAPTURES, NO_CAPTURES, CAPTURES, CAPTURES, ALONE}[next(&phases) % 5];
        pthread_barrier_wait(&barrier);
        if (phase == ALONE && thread != 0) continue;
        for (int action = 0; action < ACTIONS; action++) act(mine);
        for (Buffer *buffer = mine; buffer < mine + BUFFERS_EACH; buffer++) leave_stream(buffer);
    }
    // Ending a thread destroys its default stream, which is best kept away from captures.
    pthread_barrier_wait(&barrier);
    for (int at = 0; at < 2; at++) DO(cuStreamDestroy_v2(own_streams[at]));
    fclose(log_file);
    return NULL;
}

static void run_seed(void) {
    pthread_t threads[THREADS];
    printf("seed %llu\n", seed);
    for (Buffer *buffer = buffers; buffer < buffers + BUFFERS; buffer++) {
        memset(buffer->model, 0, BYTES);
        *buffer->flag = buffer->expected_flag = 0;
        OK(cuMemsetD32_v2(buffer->on_device, 0, WORDS));
        OK(cuEventCreate(&buffer->event, UNTIMED));
    }
    OK(cuCtxSynchronize());
    for (size_t at = 0; at < THREADS; at++) pthread_create(threads + at, 0, run_thread, (void *)at);
    for (int at = 0; at < THREADS; at++) {
        pthread_join(threads[at], NULL);
        printf("thread %d\n%s", at, logs[at]);
        free(logs[at]);
    }
    OK(cuCtxSynchronize());
    for (Buffer *buffer = buffers; buffer < buffers + BUFFERS; buffer++) {
        OK(cuMemcpyDtoH_v2(buffer->downloaded, buffer->on_device, BYTES));
        compare(buffer, buffer->downloaded);
        OK(cuEventDestroy_v2(buffer->event));
    }
}

int main(int count, char **arguments) {
    Handle module;
    log_file = stdout;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuModuleLoadData(&module, kernels_text()));
    OK(cuModuleGetFunction(&spin, module, "spin"));
    OK(cuModuleGetFunction(&stir, module, "stir"));
    OK(cuStreamCreate(shared_streams, BLOCKING_STREAM));
    OK(cuStreamCreate(shared_streams + 1, NON_BLOCKING_STREAM));
    for (Buffer *buffer = buffers; buffer < buffers + BUFFERS; buffer++) {
        OK(cuMemAlloc_v2(&buffer->on_device, PITCH));
        OK(cuMemHostAlloc(&buffer->downloaded, BYTES + 4, MAPPED));
        buffer->flag = buffer->downloaded + WORDS;
    }
    // The driver loads code at its first use, which must not happen beside a capture.
    for (int kind = 0; kind < KINDS; kind++) queue(operation_of(kind), buffers, LEGACY);
    OK(cuCtxSynchronize());
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int index = 1; index < count; index++) {
        seed = strtoull(arguments[index], NULL, 10);
        run_seed();
    }
    CHECK(!simCount || simCount("stale handles") == 0);
    return 0;
}
