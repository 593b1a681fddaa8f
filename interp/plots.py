"""Figures: a table in, matplotlib Axes out. Each function takes `ax=` and leaves global settings alone."""

from interp.methods.abstention.plots import accuracy_plane, leaderboard
from interp.methods.gate.plots import risk_coverage
from interp.methods.probing.geometry_plots import cosine_matrix, layer_cosines, principal_components
from interp.methods.probing.plots import layer_sweep, transfer_matrix
from interp.methods.steering.plots import dose_response, steering_sweep
from interp.methods.tracing.plots import knockout, lens_map, logit_lens, patching
from interp.methods.trove.plots import bias_gallery, bias_scatter
from interp.methods.view.plots import top_tokens

__all__ = [
    "accuracy_plane",
    "bias_gallery",
    "bias_scatter",
    "cosine_matrix",
    "dose_response",
    "knockout",
    "layer_cosines",
    "layer_sweep",
    "leaderboard",
    "lens_map",
    "logit_lens",
    "patching",
    "principal_components",
    "risk_coverage",
    "steering_sweep",
    "top_tokens",
    "transfer_matrix",
]
