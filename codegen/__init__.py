"""Build-time generation of the layer's repetitive C, and its compilation."""
