"""Training a low-rank adapter. Nothing below its first block runs more than once."""
