#version 450
// Only the invocations from `first` to before `end` of one workgroup are slow.
layout(local_size_x = 128) in;
layout(binding = 0) buffer Data { uint words[]; };
layout(push_constant) uniform Push { uint group, first, end, rounds; };

void main() {
    uint own = gl_LocalInvocationIndex;
    if (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x != group || own < first || own >= end) return;
    uint state = own + 1;
    for (uint i = 0; i < rounds; i++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    if (state == 0) words[0] = 1; // never, though no compiler can tell
}
