"""Matched control and void clips, simulated in MuJoCo."""
