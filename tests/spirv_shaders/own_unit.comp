#version 450
#extension GL_NV_shader_sm_builtins : require
layout(binding = 0) buffer Data { uint data[]; };
void main() { atomicAdd(data[gl_SMIDNV], 1u); }
