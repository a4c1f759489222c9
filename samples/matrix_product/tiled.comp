#version 450
// A workgroup copies a tile of each factor into shared memory, and all its invocations use that.
const uint TILE = 16;
layout(local_size_x = TILE, local_size_y = TILE) in;
layout(constant_id = 0) const uint N = 128;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
shared float a_tile[TILE][TILE], b_tile[TILE][TILE];

void main() {
    uint x = gl_LocalInvocationID.x, y = gl_LocalInvocationID.y;
    uint column = gl_GlobalInvocationID.x, row = gl_GlobalInvocationID.y;
    float sum = 0;
    for (uint first = 0; first < N; first += TILE) {
        a_tile[y][x] = a[row * N + first + x];
        b_tile[y][x] = b[(first + y) * N + column];
        barrier();
        for (uint k = 0; k < TILE; k++)
            sum += a_tile[y][k] * b_tile[k][x];
        barrier();
    }
    c[row * N + column] = sum;
}
