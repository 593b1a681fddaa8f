"""The probe study: layer sweep, transfer, directions and cosines."""

from interp.analysis.directions import cosines, mean_differences
from interp.analysis.transfer import best_layers, probe
from interp.core.activations import Activations, require_layer
from interp.core.model import ModelIdentity
from interp.studies.findings import Findings


def choose_layer(model: ModelIdentity, layer: int | None) -> int:
    """The layer asked for, checked; else one fixed in advance at 55% of the depth, so that no result picks it."""
    if layer is None:
        return round(0.55 * (model.layers - 1))
    require_layer(layer, model)
    return layer


def probe_study(acts: Activations, *, layer: int | None = None, seed: int = 0) -> Findings:
    """`layer` is where directions are taken; probes and cosines cover every layer."""
    layer = choose_layer(acts.model, layer)
    transfer = probe(acts, seed=seed)
    settings = {"site": str(acts.site), "layer": layer, "seed": seed, "clips": len(acts.clips)}
    tables = {"transfer": transfer, "best_layers": best_layers(transfer), "cosines": cosines(acts)}
    return Findings("probe", acts.model, settings, tables, list(mean_differences(acts, layer).values()))
