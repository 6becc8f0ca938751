"""What the rejectors that are written in Python need of the engine."""
