#version 450
// gate_program.py's kernel. After editing: glslc -O benchmarks/gate.comp -o benchmarks/gate.spv
layout(local_size_x = 512) in;
layout(constant_id = 0) const int STEPS = 1;
layout(push_constant) uniform Call { int percent; };  // of STEPS, for this call
layout(binding = 0) buffer Values { uint values[]; };

void main() {
    uint value = values[gl_GlobalInvocationID.x];
    for (int step = 0; step < STEPS * percent / 100; step++) {
        value = (value ^ (value >> 15)) * 2654435761u;
    }
    values[gl_GlobalInvocationID.x] = value;
}
