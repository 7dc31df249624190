"""The model's inputs: what a session shows by itself, and its context from the days before."""
