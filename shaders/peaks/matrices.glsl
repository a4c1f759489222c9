// Each subgroup multiplies two cooperative matrices of FACTOR into one of SUM, 1,024 times.
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
layout(local_size_x = 128) in;
layout(constant_id = 0) const uint M = 16;
layout(constant_id = 1) const uint N = 16;
layout(constant_id = 2) const uint K = 16;
layout(binding = 0) writeonly buffer Report { float sink, subgroups; };
layout(push_constant) uniform Push { float seed; };
const int CHAINS = 8, ROUNDS = 128;
#define MATRIX(type, rows, columns, use) coopmat<type, gl_ScopeSubgroup, rows, columns, use>

void main() {
    MATRIX(FACTOR, M, K, gl_MatrixUseA) a = MATRIX(FACTOR, M, K, gl_MatrixUseA)(FACTOR(seed));
    MATRIX(FACTOR, K, N, gl_MatrixUseB) b = MATRIX(FACTOR, K, N, gl_MatrixUseB)(FACTOR(seed));
    MATRIX(SUM, M, N, gl_MatrixUseAccumulator) sums[CHAINS];
    // The driver may split a product into tiles, and would work out equal tiles only once.
    [[unroll]] for (int at = 0; at < a.length(); at++) a[at] = FACTOR(seed * (at + 1));
    [[unroll]] for (int at = 0; at < b.length(); at++) b[at] = FACTOR(seed * (at + 2));
    [[unroll]] for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = MATRIX(SUM, M, N, gl_MatrixUseAccumulator)(SUM(seed * (chain + 1)));
    [[dont_unroll]] for (int round = 0; round < ROUNDS; round++)
        [[unroll]] for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] = coopMatMulAdd(a, b, sums[chain]);
    [[unroll]] for (int chain = 1; chain < CHAINS; chain++) sums[0] += sums[chain];
    float total = 0;
    for (int at = 0; at < sums[0].length(); at++) total += float(sums[0][at]);
    if (total == seed) sink = 1; // almost never, but the compiler must keep the work
    if (gl_GlobalInvocationID == uvec3(0)) subgroups = gl_NumSubgroups;
}
