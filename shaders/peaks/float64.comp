#version 450
#define VALUE double
#define START(x) double(x)
#define STEP(x, addend) fma(x, x, addend)
#include "chains.glsl"
