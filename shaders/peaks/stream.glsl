// Each workgroup takes 32 KiB, in turns in which neighbouring invocations take neighbouring bytes.
// Workgroups that differ only in y repeat the same work.
layout(local_size_x = 128) in;
const uint TURNS = 16;

uint place(uint turn) {
    return (gl_WorkGroupID.x * TURNS + turn) * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
}
