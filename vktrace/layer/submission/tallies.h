/* What the capture gets for dispatches that counted their work. */
#pragma once
#include "recording/recording.h"

/* How many values of a kind one execution adds to the capture. */
uint32_t value_count(const Recording *recording, int kind);
/* Turns the words of a recording's slots into its values, in place, and returns their number. */
uint32_t condense_tallies(const Recording *recording, uint64_t *words);
