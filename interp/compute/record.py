"""`interp.record`."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from interp.cache.shelves import ArrayShelf, cache_root
from interp.compute.inputs import Inputs, Request, model_labels, model_scope
from interp.core.activations import Activations
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, require_choice
from interp.core.model import Model
from interp.core.progress import progress
from interp.core.sites import Site


def record(
    model: Model,
    clips: ClipSet,
    *,
    pooling: str | None = None,
    regime: str = "standard",
    cache: str | Path | None = None,
) -> Activations:
    """The residual stream at every layer, for each clip. Only what the cache lacks is computed.

    One pass stores every pooling that the model has, so asking for another later is free. `pooling` defaults to the
    last prompt token. `regime` is `standard`, `guided`, `json` or a template that holds `{question}`.
    """
    site = _site(model, clips, pooling)
    root = cache_root(cache)
    inputs = Inputs(model, root)
    requests = inputs.requests(clips, regime)
    scope = model_scope(model.identity)
    shelves = {
        each: ArrayShelf(root, "activations", scope | {"site": str(each)}, model_labels(model.identity, str(each)))
        for each in model.sites
    }
    missing = {request.key: request for request in requests if request.key not in shelves[site]}
    _fill(model, inputs, list(missing.values()), shelves)
    keys, shelf = [request.key for request in requests], shelves[site]
    return Activations(clips, model.identity, site, lambda layer: shelf.read(keys, f"layer.{layer}"))


def _site(model: Model, clips: ClipSet, pooling: str | None) -> Site:
    sites = {site.pooling: site for site in model.sites}
    pooling = pooling or model.sites[0].pooling
    require_choice("pooling", pooling, sites)
    for clip in clips:
        if pooling == "visual_mean" and clip.source is None:
            raise InterpError(f"clip {clip.id!r} has no video, so it has no visual_mean; choose another pooling")
        if pooling == "question_mean" and not clip.question:
            raise InterpError(f"clip {clip.id!r} has no question, so it has no question_mean; choose another pooling")
    return sites[pooling]


def _fill(model: Model, inputs: Inputs, requests: list[Request], shelves: dict[Site, ArrayShelf]) -> None:
    inputs.prepare(requests)
    # Prompts of like length waste the least padding.
    requests = sorted(requests, key=lambda request: (len(request.frame_digests), len(request.prompt.text)))
    with ExitStack() as stack, progress("Recording", len(requests)) as advance:
        for shelf in shelves.values():
            stack.enter_context(shelf)
        for start in range(0, len(requests), model.batch_size):
            batch = requests[start : start + model.batch_size]
            for site, values in model.read([inputs.build(request) for request in batch]).items():
                for request, layers in zip(batch, values, strict=True):
                    if not np.isfinite(layers).all():
                        raise InterpError(
                            f"clip {request.clip.id!r} gives NaN or infinity in {model.identity.name} with dtype "
                            f"{model.identity.dtype}; try float32"
                        )
                    shelves[site].add(request.key, {f"layer.{k}": vector for k, vector in enumerate(layers)})
            advance(len(batch))
