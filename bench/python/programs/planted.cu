// Plants hangs at random places among quick launches, and says which kernel before each.
// Usage: planted SEED COUNT
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

constexpr int KERNELS = 32, STREAMS = 3, LAUNCHES = 900, IN_A_ROW = 100;
constexpr long long HANG_CYCLES = 900000000;

template <int NUMBER> __global__ void kernel(long long cycles) {
    for (long long began = clock64(); clock64() - began < cycles;);
}

template <int... NUMBERS>
std::vector<void (*)(long long)> all_kernels(std::integer_sequence<int, NUMBERS...>) {
    return {kernel<NUMBERS>...};
}

int main(int, char **arguments) {
    srand(atoi(arguments[1]));
    auto kernels = all_kernels(std::make_integer_sequence<int, KERNELS>());
    cudaStream_t streams[STREAMS];
    cudaEvent_t event;
    for (auto &stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    // These load the kernels, and are enough for launches to start sharing events.
    for (int launch = 0; launch < 20000; launch++) {
        kernels[launch % KERNELS]<<<1, 1, 0, streams[launch * STREAMS / 20000]>>>(0);
    }
    for (int hang = 0; hang < atoi(arguments[2]); hang++) {
        int stuck = rand() % KERNELS, planted = rand() % LAUNCHES, used = hang % 2 ? STREAMS : 1;
        fprintf(stderr, "planted: kernel<%d> %d streams\n", stuck, used);
        cudaStream_t stream = streams[0];
        for (int launch = 0; launch < LAUNCHES; launch++) {
            if (launch % IN_A_ROW == 0) {
                cudaEventRecord(event, stream);
                stream = streams[rand() % used];
                if (rand() % 2) cudaStreamWaitEvent(stream, event);
            }
            int innocent = (stuck + 1 + rand() % (KERNELS - 1)) % KERNELS;
            bool is_it = launch == planted;
            kernels[is_it ? stuck : innocent]<<<1, 1, 0, stream>>>(is_it * HANG_CYCLES);
        }
        if (cudaDeviceSynchronize() != cudaSuccess) return 1;
    }
}
