"""Runs a program under the layer, and finishes its capture."""
