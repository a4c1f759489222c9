#version 450
// Touches no memory, so that its dispatches need no barrier.
layout(local_size_x = 32) in;

void main() {}
