"""The figures that compare two programs, and the gate."""
