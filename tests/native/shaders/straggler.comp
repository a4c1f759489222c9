#version 450
// Only workgroup 5 is slow.
#include "rig.glsl"

void main() {
    if (churn(gl_WorkGroupID.x == 5 ? rounds : 1) == 0 != is_first()) atomicAdd(words[word], 1);
}
