"""Filling the cache with what is missing."""
