// Each invocation reads 1,024 times 16 bytes from `source`, which is small enough to lie close by.
void reread() {
    uvec4 sum = uvec4(0);
    [[dont_unroll]] for (uint round = 0; round < 128; round++) {
        uint first = (gl_LocalInvocationID.x + 8 * round) % 128;
        [[unroll]] for (uint turn = 0; turn < 8; turn++) sum += source[first + 64 * turn];
    }
    if (sum == uvec4(1)) sink = sum; // almost never, but the compiler must keep the reads
}
