#version 450
#define LOCAL_SIZE 256
#include "update.glsl"
