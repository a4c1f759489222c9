#version 450
#extension GL_EXT_nonuniform_qualifier : require
// Counts through an array of descriptors that has no size.
layout(binding = 0) buffer Data { uint words[]; } data[];

void main() { atomicAdd(data[gl_WorkGroupID.y].words[0], 1); }
