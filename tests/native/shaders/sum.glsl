// Adds every word of the push constants to word 1.
#define OWN_PUSH
#include "rig.glsl"

layout(push_constant) uniform Push { uint values[WORDS]; };

void main() {
    for (uint i = 0; is_first() && i < WORDS; i++) atomicAdd(words[1], values[i]);
}
