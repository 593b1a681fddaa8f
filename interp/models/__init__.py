"""Hooked models. Importing this package imports no torch."""
