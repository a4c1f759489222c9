"""The most that a device was seen to do, measured with small kernels and kept for later runs."""
