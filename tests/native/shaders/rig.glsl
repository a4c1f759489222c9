layout(local_size_x = 32) in;
layout(binding = 0) buffer Data { uint words[]; };
#ifndef OWN_PUSH
layout(push_constant) uniform Push { uint word, rounds; };
#endif

bool is_first() { return gl_GlobalInvocationID == uvec3(0); }

// Never returns 0, though no compiler can tell.
uint churn(uint count) {
    uint state = gl_LocalInvocationIndex + 1;
    for (uint i = 0; i < count; i++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    return state;
}
