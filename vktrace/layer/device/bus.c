/* Reads a device's own memory from the host. Each ordinary load takes a microsecond across the bus,
   and memcpy may make one for every byte. */
#include "device/bus.h"

typedef uint64_t Words __attribute__((vector_size(BUS_READ_WORDS * sizeof(uint64_t)), may_alias));

#ifdef __x86_64__
/* A streaming load fetches its whole cache line, and several can be under way at once. */
static Words load(const Words *from) {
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
