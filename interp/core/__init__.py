"""The types that every other package shares. Plain data, no torch."""
