"""Whole experiments, from clips and a model to tables."""
