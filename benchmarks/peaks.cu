// What CUDA reaches with plain arithmetic and reads. Prints one name and rate on each line.
#include <cstdio>
#include <cuda_fp16.h>

constexpr int CHAINS = 8, STEPS = 1024, BLOCKS = 16384, THREADS = 256, READS = 16;

__device__ float step(float x, float y) { return fmaf(x, x, y); }
__device__ double step(double x, double y) { return fma(x, x, y); }
__device__ __half2 step(__half2 x, __half2 y) { return __hfma2(x, x, y); }
__device__ int step(int x, int y) { return __dp4a(x, y, x); }

template <class T> __global__ void chains(T *values) {
    T x[CHAINS], y = values[0];
    for (int chain = 0; chain < CHAINS; chain++) x[chain] = values[threadIdx.x + chain];
#pragma unroll 32
    for (int turn = 0; turn < STEPS; turn++)
        for (int chain = 0; chain < CHAINS; chain++) x[chain] = step(x[chain], y);
    for (int chain = 1; chain < CHAINS; chain++) x[0] = step(x[0], x[chain]);
    values[1024 + threadIdx.x] = x[0];
}

// Blocks that differ only in y read the same bytes, past each multiprocessor's own cache.
__global__ void stream(uint4 *values) {
    unsigned sum = 0;
    for (int turn = 0; turn < READS; turn++) {
        uint4 value = __ldcg(values + (blockIdx.x * READS + turn) * THREADS + threadIdx.x);
        sum += value.x + value.y + value.z + value.w;
    }
    if (sum == 1) values[0].x = sum;
}

template <class Launch> void report(const char *name, double amount, Launch launch) {
    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    float best_ms = 1e9f, ms;
    for (int run = 0; run < 10; run++) {
        cudaEventRecord(start);
        launch();
        cudaEventRecord(end);
        cudaEventSynchronize(end);
        cudaEventElapsedTime(&ms, start, end);
        best_ms = fminf(best_ms, ms);
    }
    printf("%s %g\n", name, amount / best_ms * 1e3);
}

template <class T> void report_chains(const char *name, int operations, void *memory) {
    double amount = 1.0 * BLOCKS * THREADS * CHAINS * STEPS * operations;
    report(name, amount, [=] { chains<T><<<BLOCKS, THREADS>>>((T *)memory); });
}

void report_stream(const char *name, int bytes, int repeats, void *memory) {
    dim3 grid(bytes / (READS * THREADS * 16), repeats);
    report(name, 1.0 * bytes * repeats, [=] { stream<<<grid, THREADS>>>((uint4 *)memory); });
}

int main() {
    void *memory;
    cudaMalloc(&memory, 1 << 30);
    cudaMemset(memory, 0x11, 1 << 30);
    report_chains<float>("float32", 2, memory);
    report_chains<__half2>("float16", 4, memory);
    report_chains<double>("float64", 2, memory);
    report_chains<int>("dot_int8", 8, memory);
    report_stream("memory", 1 << 30, 8, memory);
    report_stream("cache", 8 << 20, 1024, memory);
    return cudaGetLastError() != cudaSuccess;
}
