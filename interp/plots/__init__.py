"""Figures: a table in, matplotlib Axes out. Each function takes `ax=` and leaves global settings alone."""

from interp.plots.biases import bias_gallery, bias_scatter
from interp.plots.doses import dose_response
from interp.plots.probes import cosine_matrix, layer_sweep, transfer_matrix
from interp.plots.scores import accuracy_plane, leaderboard

__all__ = [
    "accuracy_plane",
    "bias_gallery",
    "bias_scatter",
    "cosine_matrix",
    "dose_response",
    "layer_sweep",
    "leaderboard",
    "transfer_matrix",
]
