/* Reads a device's own memory from the host. Each ordinary load takes a microsecond across the bus,
   and memcpy may make one for every byte. */
#include "device/bus.h"

typedef uint64_t Words __attribute__((vector_size(BUS_READ_WORDS * WORD_BYTES), may_alias));

#ifdef __x86_64__
#define CPUID_FEATURES 1
#define CPUID_SSE4_1 (1u << 19)

static bool has_streaming_loads;

/* They came with SSE4.1, which a virtual machine's default processor may lack. */
__attribute__((constructor)) static void look_for_streaming_loads(void) {
    uint32_t leaf = CPUID_FEATURES, features;
    __asm__("cpuid" : "+a"(leaf), "=c"(features) : : "ebx", "edx");
    has_streaming_loads = features & CPUID_SSE4_1;
}

/* A streaming load fetches its whole cache line, and several can be under way at once. */
static Words load(const Words *from) {
    if (!has_streaming_loads) return *(const volatile Words *)from;
    Words words;
    __asm__ volatile("movntdqa %1, %0" : "=x"(words) : "m"(*from));
    return words;
}

void bus_refresh(void) { __asm__ volatile("mfence" : : : "memory"); }
#else
static Words load(const volatile Words *from) { return *from; }

void bus_refresh(void) { __sync_synchronize(); }
#endif

void bus_read(uint64_t *to, const uint64_t *from, size_t words) {
    for (size_t i = 0; i < words; i += BUS_READ_WORDS) {
        Words loaded = load((const Words *)(from + i));
        memcpy(to + i, &loaded, sizeof loaded);
    }
}
