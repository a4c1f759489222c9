#version 450
#extension GL_EXT_control_flow_attributes : require
// causes.py's kernel. After editing: glslc -O benchmarks/causes.comp -o benchmarks/causes.spv
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint VARIANT = 0;
layout(constant_id = 1) const uint CHURN = 0;  // work for the compiler, which folds it all away
layout(binding = 0) buffer Values { uint values[]; };
layout(push_constant) uniform Push { uint items, rounds; };

// However many workgroups there are, they share the same items.
void main() {
    uint salt = VARIANT;
    [[unroll]] for (uint outer = 0; outer < CHURN; outer++) {
        [[unroll]] for (uint inner = 0; inner < CHURN; inner++) salt = (salt ^ inner) * 69069u + outer;
    }
    for (uint item = gl_GlobalInvocationID.x; item < items; item += 64 * gl_NumWorkGroups.x) {
        uint value = values[item];
        for (uint round = 0; round < rounds; round++) {
            value = (value ^ (value >> 15)) * 2654435761u + salt;
        }
        values[item] = value;
    }
}
