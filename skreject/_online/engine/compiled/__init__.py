"""What every stage builds on: compiling, shared state, vectors and the window of points."""
