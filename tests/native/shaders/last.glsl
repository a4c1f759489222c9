// Adds the last word of the push constants to word 1.
#define OWN_PUSH
#include "rig.glsl"

layout(push_constant) uniform Push { uint values[WORDS]; };

void main() {
    if (is_first()) atomicAdd(words[1], values[WORDS - 1]);
}
