"""Content-addressed, immutable storage for everything that a model computes."""
