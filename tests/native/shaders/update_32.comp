#version 450
#define LOCAL_SIZE 32
#include "update.glsl"
