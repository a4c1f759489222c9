#version 450
#define FACTOR float16_t
#define SUM float
#include "matrices.glsl"
