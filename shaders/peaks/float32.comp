#version 450
#define VALUE float
#define START(x) (x)
#define STEP(x, addend) fma(x, x, addend)
#include "chains.glsl"
