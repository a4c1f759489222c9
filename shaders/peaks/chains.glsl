// Applies STEP to a VALUE 4,096 times in each invocation, in chains that do not wait for each other.
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 128) in;
layout(binding = 0) writeonly buffer Sink { float sink; };
layout(push_constant) uniform Push { float seed; };
const int CHAINS = 8, UNROLLED = 16, ROUNDS = 32;

void main() {
    // Every chain and component starts elsewhere, or the compiler would work out only one.
    VALUE chains[CHAINS];
    float start = seed * (1 + gl_LocalInvocationID.x);
    [[unroll]] for (int chain = 0; chain < CHAINS; chain++)
        chains[chain] = START(start / (1 + chain));
    VALUE addend = START(seed);
    [[dont_unroll]] for (int round = 0; round < ROUNDS; round++)
        [[unroll]] for (int turn = 0; turn < UNROLLED * CHAINS; turn++)
            chains[turn % CHAINS] = STEP(chains[turn % CHAINS], addend);
    VALUE sum = chains[0];
    [[unroll]] for (int chain = 1; chain < CHAINS; chain++) sum += chains[chain];
    if (sum == addend) sink = 1; // almost never, but the compiler must keep the work
}
