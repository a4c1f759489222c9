#version 450
#extension GL_EXT_integer_dot_product : require
#define VALUE int
#define START(x) floatBitsToInt(x)
#define STEP(x, addend) (x + dotPacked4x8EXT(x, addend))
#include "chains.glsl"
