#version 450
#define VALUE float
#define START(x) x
#define STEP(x, addend) exp2(-x)
#include "chains.glsl"
