"""The figures that tell where a run's time went."""
