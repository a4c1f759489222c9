#version 450
// causes.py's kernel. After editing: glslc -O benchmarks/causes.comp -o benchmarks/causes.spv
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint VARIANT = 0;
layout(binding = 0) buffer Values { uint values[]; };
layout(push_constant) uniform Push { uint items, rounds; };

// However many workgroups there are, they share the same items.
void main() {
    for (uint item = gl_GlobalInvocationID.x; item < items; item += 64 * gl_NumWorkGroups.x) {
        uint value = values[item];
        for (uint round = 0; round < rounds; round++) {
            value = (value ^ (value >> 15)) * 2654435761u + VARIANT;
        }
        values[item] = value;
    }
}
