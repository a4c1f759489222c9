#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_shader_realtime_clock : require
layout(local_size_x = 4) in;
layout(buffer_reference) buffer Node;
layout(buffer_reference) buffer Node { Node next; uint64_t time; };
layout(push_constant) uniform Push { uint enabled; Node head; };
layout(binding = 0) buffer Data { uint64_t data[]; };
void main() {
    if (enabled == 12345u) head.next.time = clockRealtimeEXT();
    atomicAdd(data[gl_LocalInvocationID.x], 1ul << 33);
}
