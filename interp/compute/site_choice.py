"""From the words in which a user names a place in a model to a site that the model has."""

import warnings

from interp.compute.kinds import require_transformers
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, InterpWarning, require_choice
from interp.core.model import Model
from interp.core.sites import POOLINGS, TOWERS, HookPoint, Site, Stack, numbered, pooling_of, token_groups

_LARGE_BYTES = 10**9


def choose_site(model: Model, clips: ClipSet, pooling: str | None) -> Site:
    """The model's site with this pooling, or its default one, once it is clear that every clip can be read there."""
    choose_tower(model, None)
    sites = {site.pooling: site for site in model.sites}
    pooling = pooling or model.sites[0].pooling
    require_choice("pooling", pooling, sites)
    _require_videos(clips, sites[pooling])
    return sites[pooling]


def choose_any_site(
    model: Model,
    clips: ClipSet,
    pooling: str | None = None,
    component: str = "residual",
    tokens: str | None = None,
    tower: str | None = None,
) -> Site:
    """The same for any component, token group and tower, also those that are not among the model's usual `sites`."""
    tower = choose_tower(model, tower)
    is_own_tower = tower == model.sites[0].tower
    if tokens is not None:
        if pooling is not None:
            raise InterpError(f"pooling is {pooling!r} and tokens is {tokens!r}, which say the same thing; give one")
        pooling = pooling_of(tokens)
    if is_own_tower and component == "residual" and (pooling is None or pooling in POOLINGS):
        return choose_site(model, clips, pooling)
    require_transformers(model)
    site = Site(tower, pooling or (model.sites[0].pooling if is_own_tower else "all_mean"), component)
    if site.tokens is None and tower == "language":
        raise InterpError("a language model has no class token; give tokens, or the vision tower")
    for group in token_groups(site.tokens or "all"):
        frame = numbered("frame", group)
        if group == "reply":
            raise InterpError("a recording runs the prompt alone, so it has no 'reply'; choose other tokens")
        if tower == "vision" and group != "all" and frame is None:
            raise InterpError(f"a vision tower has no token group {group!r}; choose from 'all', 'frame:K'")
        if frame is not None and frame >= (frames := model.identity.frames or 0) > 0:
            raise InterpError(f"there is no token group {group!r}; the model is given frames 0 to {frames - 1}")
    _require_videos(clips, site)
    return site


def choose_tower(model: Model, tower: str | None) -> str:
    if not model.sites:
        raise InterpError(f"{model.identity.name} is an endpoint, which shows no activations; use a local model")
    own = model.sites[0].tower
    require_choice("tower", own if tower is None else tower, TOWERS)
    if tower == "language" != own:
        raise InterpError(f"only the vision tower of {model.identity.name} can be read; leave out the tower")
    if tower == "vision" and model.identity.frames == 0:
        raise InterpError(f"{model.identity.name} reads text only, so it has no vision tower; leave out the tower")
    return tower or own


def stack_with(model: Model, tower: str, component: str) -> Stack:
    """The sizes of a tower, once it is clear that its blocks have this component. Loads no weights."""
    feeds_language = tower != model.sites[0].tower
    stack = require_transformers(model).stack(feeds_language)
    stack.require(HookPoint(0, component, feeds_language), model.identity.name)
    return stack


def is_large(size: int) -> bool:
    return size >= _LARGE_BYTES


def state_size(size: int, what: str, advice: str) -> None:
    """Say how many bytes a large recording will take, before it starts."""
    if is_large(size):
        warnings.warn(f"{what} will take about {size / 1e9:,.1f} GB; {advice}", InterpWarning, stacklevel=1)


def _require_videos(clips: ClipSet, site: Site) -> None:
    groups = token_groups(site.tokens or "all")
    if site.tower == "vision" or any(group == "visual" or group.startswith("frame:") for group in groups):
        for clip in clips:
            if clip.video is None:
                raise InterpError(f"clip {clip.id!r} has no video, so there is nothing to read at {site}")
