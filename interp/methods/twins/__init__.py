"""Voids made from a user's own footage, and a test of whether they still give their answers away."""
