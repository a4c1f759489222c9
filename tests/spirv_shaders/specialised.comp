#version 450
layout(local_size_x_id = 0, local_size_y = 2, local_size_z_id = 7) in;
layout(constant_id = 1) const float gain = 1.0;
layout(constant_id = 2) const int bias = 0;
layout(constant_id = 3) const bool doubled = false;
layout(constant_id = 4) const uint taps = 3;
layout(push_constant) uniform Filter { uint shift; uint weights[taps * 2u]; };
layout(binding = 0) buffer Data { uint data[]; };
void main() {
    uint weight = weights[gl_WorkGroupID.x % taps] * (doubled ? 2u : 1u) + shift;
    atomicAdd(data[gl_GlobalInvocationID.x % 4096u], weight + uint(gain) + uint(bias));
}
