"""Makes a compute shader count its own work, and turns what it counted into tallies."""
