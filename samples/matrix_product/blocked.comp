#version 450
// Each invocation works out 8 × 8 elements, so it uses each value from shared memory 8 times.
#extension GL_EXT_control_flow_attributes : require
const uint TILE = 128, DEPTH = 8;
layout(local_size_x = 16, local_size_y = 16) in;
layout(constant_id = 0) const uint N = 128;
layout(binding = 0) readonly buffer A { vec4 a[]; };
layout(binding = 1) readonly buffer B { vec4 b[]; };
layout(binding = 2) writeonly buffer C { vec4 c[]; };
shared vec4 a_tile[TILE][DEPTH / 4], b_tile[DEPTH][TILE / 4];

void main() {
    uint x = gl_LocalInvocationID.x, y = gl_LocalInvocationID.y, id = gl_LocalInvocationIndex;
    uint top = gl_WorkGroupID.y * TILE, left = gl_WorkGroupID.x * TILE / 4, width = N / 4;
    vec4 sums[8][2];
    [[unroll]] for (uint row = 0; row < 8; row++) sums[row][0] = sums[row][1] = vec4(0);
    for (uint first = 0; first < N; first += DEPTH) {
        a_tile[id / 2][id % 2] = a[(top + id / 2) * width + first / 4 + id % 2];
        b_tile[id / 32][id % 32] = b[(first + id / 32) * width + left + id % 32];
        barrier();
        [[unroll]] for (uint part = 0; part < DEPTH / 4; part++) {
            vec4 factors[8];
            [[unroll]] for (uint row = 0; row < 8; row++) factors[row] = a_tile[y + 16 * row][part];
            [[unroll]] for (uint k = 0; k < 4; k++) {
                vec4 near = b_tile[4 * part + k][x], far = b_tile[4 * part + k][x + 16];
                [[unroll]] for (uint row = 0; row < 8; row++) {
                    sums[row][0] += factors[row][k] * near;
                    sums[row][1] += factors[row][k] * far;
                }
            }
        }
        barrier();
    }
    [[unroll]] for (uint row = 0; row < 8; row++) {
        c[(top + y + 16 * row) * width + left + x] = sums[row][0];
        c[(top + y + 16 * row) * width + left + x + 16] = sums[row][1];
    }
}
