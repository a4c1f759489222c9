// Each invocation updates one number.
layout(local_size_x = LOCAL_SIZE) in;
layout(binding = 0) buffer Data { uint words[]; };

void main() {
    uint group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    words[group * LOCAL_SIZE + gl_LocalInvocationIndex] += 1;
}
