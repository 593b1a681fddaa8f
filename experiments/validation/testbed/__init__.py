"""Synthetic clips with a planted static bias, and a small hooked model that learns it."""
