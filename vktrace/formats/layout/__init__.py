"""The tracks, lanes and slices that both writers share."""
