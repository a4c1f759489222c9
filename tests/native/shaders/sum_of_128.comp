#version 450
#define WORDS 32
#include "sum.glsl"
