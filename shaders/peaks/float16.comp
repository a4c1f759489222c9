#version 450
// GPUs that are quicker at 16 bits work on pairs.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define VALUE f16vec2
#define START(x) f16vec2(x, 2 * (x))
#define STEP(x, addend) fma(x, x, addend)
#include "chains.glsl"
