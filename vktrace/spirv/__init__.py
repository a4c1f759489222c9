"""Reads shaders, rewrites them to time themselves, and decodes the times that they leave."""
