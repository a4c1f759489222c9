"""The scratch folder that the layer writes: its layouts, its switch and its reader."""
