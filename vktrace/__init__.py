"""A GPU timeline tracer for unmodified Vulkan programs."""
