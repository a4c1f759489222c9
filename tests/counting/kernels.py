"""Kernels whose counts were worked out by hand. tests/native/counted.c says what they run on."""

from dataclasses import dataclass, field

PRELUDE = """#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types : enable
#extension GL_EXT_integer_dot_product : enable
#extension GL_KHR_cooperative_matrix : enable
#extension GL_KHR_memory_scope_semantics : enable
#extension GL_KHR_shader_subgroup_basic : enable
#ifdef TENSORS
#extension GL_NV_cooperative_matrix2 : enable
#endif
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer N { uint n[]; };
layout(binding = 2) buffer Y { float y[]; };
#define I gl_GlobalInvocationID.x
#define J gl_GlobalInvocationID.y
#define L gl_LocalInvocationIndex
#define SIZE(x, y) layout(local_size_x = x, local_size_y = y) in;
#line 1
"""


@dataclass(frozen=True)
class Case:
    source: str
    groups: tuple[int, int] = (1, 1)
    counts: dict = field(default_factory=dict)
    # For some bindings: bytes read, bytes written, and the range.
    bindings: dict = field(default_factory=dict)
    constant: int = 0
    level: int = 0


def moves(read, written, distinct, **others):
    return {"bytes_read": read, "bytes_written": written, "bytes_distinct": distinct, **others}


_STEPS = sum(i % 7 for i in range(256))
_HALVES = "layout(binding = 0) readonly buffer H { float16_t h[]; };"

CASES = {
    "saxpy": Case(
        "SIZE(64, 1) void main() { y[I] = fma(a[I], 3.0, y[I]); }",
        (300, 1),
        moves(19200 * 8, 19200 * 4, 19200 * 8, flops=38400, invocations=19200, atomics=0),
        {0: (76800, 0, 0, 76800), 2: (76800, 76800, 0, 76800)},
    ),
    "naive_product": Case(
        """SIZE(8, 8) void main() {
            float sum = 0;
            for (uint k = 0; k < 24; k++) sum += a[J * 24 + k] * a[384 + k * 32 + I];
            y[J * 32 + I] = sum;
        }""",
        (4, 2),
        moves(512 * 24 * 8, 2048, (384 + 768 + 512) * 4, flops=2 * 512 * 24, float32_flops=24576),
    ),
    "tiled_product": Case(
        """SIZE(8, 8) shared float left[8][8], right[8][8];
        void main() {
            uvec2 at = gl_LocalInvocationID.xy;
            float sum = 0;
            for (uint tile = 0; tile < 24; tile += 8) {
                left[at.y][at.x] = a[J * 24 + tile + at.x];
                right[at.y][at.x] = a[384 + (tile + at.y) * 32 + I];
                barrier();
                for (uint k = 0; k < 8; k++) sum += left[at.y][k] * right[k][at.x];
                barrier();
            }
            y[J * 32 + I] = sum;
        }""",
        (4, 2),
        moves(512 * 3 * 8, 2048, (384 + 768 + 512) * 4, flops=2 * 512 * 24)
        | {"shared_bytes_read": 512 * 24 * 8, "shared_bytes_written": 512 * 3 * 8}
        | {"workgroup_barriers": 8 * 6},
    ),
    "matrix_vector": Case(
        """SIZE(32, 1) layout(binding = 0) readonly buffer Wide { vec4 wide[]; };
        void main() {
            float sum = 0;
            for (uint k = 0; k < 10; k++) sum += dot(wide[I * 10 + k], vec4(n[k]));
            y[I] = sum;
        }""",
        (2, 1),
        moves(640 * 20, 256, 640 * 16 + 40 + 256, flops=640 * 8),
        {1: (2560, 0, 0, 40)},
    ),
    "reduction": Case(
        """SIZE(64, 1) shared float part[64];
        void main() {
            part[L] = a[I];
            for (uint width = 32; width > 0; width /= 2) {
                barrier();
                if (L < width) part[L] += part[L + width];
            }
            if (L == 0) y[gl_WorkGroupID.x] = part[0];
        }""",
        (5, 1),
        moves(1280, 20, 1300, flops=5 * 63, workgroup_barriers=30)
        | {"shared_bytes_read": 5 * 127 * 4, "shared_bytes_written": 5 * 127 * 4},
    ),
    "scan": Case(
        """SIZE(32, 1) shared float part[32];
        void main() {
            float sum = a[I];
            for (uint step = 1; step < 32; step *= 2) {
                part[L] = sum;
                barrier();
                if (L >= step) sum += part[L - step];
                barrier();
            }
            y[I] = sum;
        }""",
        (3, 1),
        moves(384, 384, 768, flops=3 * (31 + 30 + 28 + 24 + 16), workgroup_barriers=30),
    ),
    "stencil": Case(
        """SIZE(8, 8) void main() {
            if (I == 0 || J == 0 || I == 15 || J == 15) return;
            uint at = J * 16 + I;
            y[at] = 0.25 * (a[at - 1] + a[at + 1] + a[at - 16] + a[at + 16]);
        }""",
        (2, 2),
        moves(196 * 16, 196 * 4, 254 * 4 + 196 * 4, flops=196 * 4, invocations=256),
        {0: (196 * 16, 0, 4, 255 * 4), 2: (0, 196 * 4, 17 * 4, 239 * 4)},
    ),
    "data_dependent_loop": Case(
        """SIZE(64, 1) void main() {
            float x = 1;
            for (uint left = n[I]; left > 0; left--) x = x * a[I] + 1;
            y[I] = x;
        }""",
        (4, 1),
        moves(1024 + 4 * _STEPS, 1024, 1024 + 255 * 4 + 1024, flops=2 * _STEPS),
    ),
    "early_return": Case(
        "SIZE(64, 1) void main() { if (I >= 77) return; y[I] = a[I] - 1; }",
        (40, 1),
        moves(308, 308, 616, flops=77, invocations=2560),
    ),
    "never_runs": Case(
        "SIZE(64, 1) void main() { if (n[0] == 9) y[I] = a[I] * 2; }",
        (1, 1),
        moves(256, 0, 4, flops=0),
        {0: (0, 0, -1, -1), 2: (0, 0, -1, -1)},
    ),
    "specialised_size": Case(
        """layout(local_size_x_id = 0) in;
        const uint WIDTH = gl_WorkGroupSize.x;
        shared float part[WIDTH];
        void main() {
            part[L] = a[I];
            barrier();
            float sum = 0;
            for (uint k = 0; k < WIDTH; k++) sum += part[k];
            y[I] = sum;
        }""",
        (7, 1),
        moves(84, 84, 168, flops=63, shared_bytes_read=21 * 12, workgroup_barriers=7),
        constant=3,
    ),
    "calls_and_switch": Case(
        """SIZE(64, 1)
        float twice(float x) { if (x > 2) return x; return x + x; }
        void main() {
            float x = a[I];
            switch (I % 4) {
            case 0: x = twice(x); break;
            case 1: x *= 3;
            case 2: x += 1; break;
            }
            y[I] = x;
        }""",
        (5, 1),
        {"flops": 48 + 80 * 2 + 80},  # three of each five values are at most 2
    ),
    "atomics": Case(
        """SIZE(64, 1) layout(binding = 2) buffer Bins { uint header, bins[]; };
        shared uint seen;
        void main() { atomicAdd(bins[n[I]], 1); atomicOr(seen, 1); }""",
        (2, 1),
        moves(1024, 512, 512 + 28, atomics=256, shared_bytes_written=512),
        {2: (512, 512, 4, 32)},
    ),
    "doubles_and_functions": Case(
        """SIZE(32, 1) void main() {
            dvec2 wide = dvec2(a[I]) * dvec2(a[I + 1], 2) + dvec2(3, 5);
            y[I] = sqrt(float(wide.x)) / exp(float(wide.y));
        }""",
        (1, 1),
        {"float64_flops": 128, "float32_flops": 0, "flops": 128, "special_ops": 96},
    ),
    "structures_and_matrices": Case(
        """SIZE(2, 1) struct Item { float weight; vec3 place; };
        layout(binding = 0, row_major) readonly buffer Items { mat3 turn; Item items[]; };
        void main() { y[I] = (turn * items[I + 1].place).x + turn[1].y; }""",
        (1, 1),
        {"flops": 2 * (15 + 1)},
        {0: (2 * (36 + 12 + 4), 0, 0, 48 + 2 * 32 + 28)},
    ),
    "addresses": Case(
        """SIZE(64, 1) layout(buffer_reference) buffer Floats { float at[]; };
        layout(push_constant) uniform Push { Floats from, unused, to; };
        void main() { Floats source = from; to.at[I] = source.at[I / 2] + source.at[40]; }""",
        (2, 1),
        moves(1024, 512, 256 + 512, flops=128),
    ),
    "image": Case(
        """SIZE(4, 4) layout(binding = 3, rgba8) uniform image2DArray picture;
        vec4 texel(int x) { return imageLoad(picture, ivec3(x, J + 2, 0)); }
        void main() {
            vec4 sum = texel(int(I)) + texel(int(I) + 1);
            imageStore(picture, ivec3(I, J + 2, 1), sum);
            y[J * 8 + I] = sum.x;
        }""",
        (2, 1),
        moves(256, 128 + 128, 9 * 4 * 2 * 4 + 128, flops=128),
    ),
    "descriptor_array": Case(
        """SIZE(32, 1) layout(binding = 4) readonly buffer Both { uint at[]; } both[2];
        void main() { y[I] = both[0].at[I] ^ both[1].at[I] ^ both[1].at[0]; }""",
        (1, 1),
        moves(384, 128, 384),
    ),
    "halves_and_dot_products": Case(
        _HALVES
        + """SIZE(32, 1) void main() {
            f16vec2 pair = f16vec2(h[2 * I], h[2 * I + 1]);
            y[I] = float((pair * pair).y) + float(dotPacked4x8EXT(n[I], n[I]));
        }""",
        (1, 1),
        {"float16_flops": 64, "float32_flops": 32, "flops": 96, "dot_integer_ops": 256},
        {0: (128, 0, 0, 128)},
        level=1,
    ),
}


def matrix_product(side, subgroups):
    """Each of three workgroups has `subgroups`, which all multiply two pairs of tiles."""
    tile, runs = side * side, 3 * subgroups
    return Case(
        _HALVES
        + f"""SIZE(32, 1) layout(constant_id = 0) const uint S = 1;
        #define MATRIX(type, use) coopmat<type, gl_ScopeSubgroup, S, S, use>
        void main() {{
            MATRIX(float16_t, gl_MatrixUseA) left;
            MATRIX(float16_t, gl_MatrixUseB) right;
            MATRIX(float, gl_MatrixUseAccumulator) sum = MATRIX(float, gl_MatrixUseAccumulator)(0);
            for (uint k = 0; k < 2; k++) {{
                coopMatLoad(left, h, k * S, 2 * S, gl_CooperativeMatrixLayoutRowMajor);
                coopMatLoad(right, h, k * S, 4 * S, gl_CooperativeMatrixLayoutColumnMajor);
                sum = coopMatMulAdd(left, right, sum);
            }}
            uint at = (gl_WorkGroupID.x * {subgroups} + gl_SubgroupID) * S * S;
            coopMatStore(sum + sum, y, at, S, gl_CooperativeMatrixLayoutRowMajor);
        }}""",
        (3, 1),
        {"matrix_flops": runs * 4 * side**3, "float32_flops": runs * tile},
        {
            0: (runs * 8 * tile, 0, 0, (4 * side * (side - 1) + 2 * side) * 2),
            2: (0, runs * tile * 4, 0, runs * tile * 4),
        },
        constant=side,
        level=1,
    )


# A function decodes one factor from blocks of 4 bytes, which give two elements each.
TENSOR_PRODUCT = Case(
    _HALVES
    + """SIZE(128, 1) layout(binding = 1) readonly buffer Packed { uint pairs[]; };
    layout(buffer_reference, buffer_reference_align = 4) buffer Pair { uint bits; };
    float16_t decode(const in Pair pair, const in uint block[2], const in uint inside[2]) {
        return float16_t(pair.bits >> inside[1]) * float16_t(3);
    }
    #define MATRIX(type, use) coopmat<type, gl_ScopeWorkgroup, 64, 64, use>
    void main() {
        tensorLayoutNV<2> plain = setTensorLayoutDimensionNV(createTensorLayoutNV(2), 64, 64);
        tensorLayoutNV<2> blocks = setTensorLayoutBlockSizeNV(createTensorLayoutNV(2), 1, 2);
        MATRIX(float16_t, gl_MatrixUseA) left;
        MATRIX(float16_t, gl_MatrixUseB) right;
        coopMatLoadTensorNV(left, pairs, 0, setTensorLayoutDimensionNV(blocks, 64, 64), decode);
        coopMatLoadTensorNV(right, h, 0, plain);
        MATRIX(float, gl_MatrixUseAccumulator) sum = MATRIX(float, gl_MatrixUseAccumulator)(0);
        coopMatStoreTensorNV(coopMatMulAdd(left, right, sum), y, gl_WorkGroupID.x * 4096, plain);
    }""",
    (2, 1),
    {"matrix_flops": 4 * 64**3, "float16_flops": 2 * 4096},
    {1: (2 * 4096 * 4, 0, 0, 1 << 20), 0: (2 * 4096 * 2, 0, 0, 1 << 20)},
    level=2,
)
