"""The Vulkan layer's C sources, and the Python that switches it on."""
