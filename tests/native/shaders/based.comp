#version 450
#include "rig.glsl"

// Only pipelines that take a base use this. NVIDIA's driver 580 ignores the base if it has compiled
// the same code for a pipeline that takes none.
void main() {
    if (is_first()) atomicAdd(words[word], 1);
    atomicMax(words[2], gl_GlobalInvocationID.x);
}
