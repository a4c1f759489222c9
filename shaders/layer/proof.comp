// Each workgroup notes the device clock. The layer runs this to prove that clock.
#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_realtime_clock : require

layout(local_size_x = 1) in;
layout(buffer_reference, buffer_reference_align = 8) writeonly buffer Readings { uvec2 ticks[]; };
layout(push_constant) uniform Push { Readings readings; };

void main() { readings.ticks[gl_WorkGroupID.x] = clockRealtime2x32EXT(); }
