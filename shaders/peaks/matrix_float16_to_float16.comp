#version 450
#define FACTOR float16_t
#define SUM float16_t
#include "matrices.glsl"
