#version 450
#define WORDS 64
#include "sum.glsl"
