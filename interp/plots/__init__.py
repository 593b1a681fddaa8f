"""Figures: a table in, matplotlib Axes out. Each function takes `ax=` and leaves global settings alone."""

from interp.plots.biases import bias_gallery, bias_scatter
from interp.plots.coverage import risk_coverage
from interp.plots.doses import dose_response, steering_sweep
from interp.plots.geometry import cosine_matrix, layer_cosines, principal_components
from interp.plots.probes import layer_sweep, transfer_matrix
from interp.plots.scores import accuracy_plane, leaderboard

__all__ = [
    "accuracy_plane",
    "bias_gallery",
    "bias_scatter",
    "cosine_matrix",
    "dose_response",
    "layer_cosines",
    "layer_sweep",
    "leaderboard",
    "principal_components",
    "risk_coverage",
    "steering_sweep",
    "transfer_matrix",
]
