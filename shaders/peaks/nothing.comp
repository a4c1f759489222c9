#version 450
// Does next to nothing, but may write, so that each dispatch waits for the one before.
layout(local_size_x = 1) in;
layout(binding = 0) writeonly buffer Sink { float sink; };

void main() {
    if (gl_WorkGroupID.z == 1) sink = 1;
}
