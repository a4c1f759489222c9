/* The quickest way in which the host can read a device's own memory. */
#pragma once
#include "base/base.h"

#define BUS_LINE_BYTES 64
#define BUS_READ_WORDS 2

/* `from` is aligned to BUS_READ_WORDS, and `words` is rounded up to them. */
void bus_read(uint64_t *to, const uint64_t *from, size_t words);
/* Later reads see all that the device has written so far, and nothing that was fetched before. */
void bus_refresh(void);
