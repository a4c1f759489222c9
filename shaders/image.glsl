// A square image whose edges wrap around. Its side is a power of two.
layout(local_size_x = 32, local_size_y = 8) in;
layout(constant_id = 0) const int SIDE = 256;

ivec2 here() { return ivec2(gl_GlobalInvocationID.xy); }

int at(ivec2 pixel) { return (pixel.y & (SIDE - 1)) * SIDE + (pixel.x & (SIDE - 1)); }
