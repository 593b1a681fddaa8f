"""`interp.record`."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float

from interp.cache.stores import ArrayStore
from interp.compute.cached import Computation, fill, fill_on_workers
from interp.compute.inputs import Inputs, Request, marks_for
from interp.compute.keys import edited_scope, joins_scope, logits_scope, model_labels, model_scope
from interp.compute.kinds import require_transformers
from interp.compute.samples import Samples
from interp.compute.site_choice import choose_any_site, is_large, stack_with, state_size
from interp.core.activations import Activations, Origin
from interp.core.arguments import public
from interp.core.classes import Classes
from interp.core.clips import ClipSet
from interp.core.edits import Edit
from interp.core.errors import InterpError
from interp.core.files import Cache, cache_root
from interp.core.identity import ModelIdentity
from interp.core.model import Generates, Model
from interp.core.sites import HookPoint, Site
from interp.media.surface import SURFACE_SIZES
from interp.models.local_model import LocalModel


@public
def record(
    model: Model,
    clips: ClipSet,
    *,
    pooling: str | None = None,
    component: str = "residual",
    tokens: str | None = None,
    tower: str | None = None,
    regime: str = "standard",
    classes: Sequence[str | int] | None = None,
    templates: Sequence[str] | None = None,
    cache: Cache = None,
) -> Activations:
    """One vector at every layer, for each clip. Only what the cache lacks is computed.

    Args:
        model: From `interp.load`.
        clips: The clips to show it.
        pooling: How a clip's tokens become one vector: `last`, `visual_mean`, `question_mean`, `all_mean` or
            `class_token`. By default the last prompt token, or a vision tower's class token. One pass stores every
            such pooling of the residual stream, so asking for another later is free.
        component: `residual`, `attention`, `mlp`, `heads` or `head:K`. One pass stores every head.
        tokens: In place of a pooling, the token group whose mean is taken: `last`, `visual`, `question`, `suffix`,
            `all` or `frame:K`, or several joined by `+`. A vision tower has `all` and `frame:K`.
        tower: `language` or `vision`. By default a generative model's language tower.
        regime: `standard`, `guided`, `json`, `raw`, or a prompt that holds `{question}`.
        classes: With these, the same pass also gives the result's `embedding` and raw class `logits`. A generative
            model is then asked which class it sees, and no regime applies.
        templates: The texts that put a class name into words, each with one `{}`. By default the model's own.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.
    """
    site = choose_any_site(model, clips, pooling, component, tokens, tower)
    choices = None if classes is None else Classes(tuple(map(str, classes)), tuple(templates or model.templates))
    recording = Recording(model, clips, cache, regime=regime, classes=choices, site=site)
    name = str(site.whole)
    if classes is None:
        recording.fill(name)
    else:
        recording.fill(name, "embedding", "logits")
    outputs = recording.without_model()
    identity = recording.identity
    read = partial(outputs.read, name)
    if site not in model.sites:
        layers, width, parts = outputs.sizes(name)
        if site.head is not None:
            if site.head >= parts:
                raise InterpError(f"there is no {site.component}; {identity.name} has heads 0 to {parts - 1} there")
            width //= parts
            read = partial(_columns, read, slice(site.head * width, (site.head + 1) * width))
        identity = replace(identity, layers=layers, d_model=width)
    elif site.pooling == "visual_mean" and not read(identity.layers - 1).any(axis=1).all():
        raise InterpError(
            f"no token of {identity.name}'s prompts is known to stand for a frame, so there is nothing to "
            "read at visual_mean; use another pooling"
        )
    origin = Origin(regime, np.array(recording.keys), marks_for(model, clips, cache), outputs.read)
    return Activations(clips, identity, site, read, origin)


def _columns(read: Callable[[int], np.ndarray], columns: slice, layer: int) -> Float[np.ndarray, "clip d"]:
    return read(layer)[:, columns].copy()


def output_stores(
    model: Model,
    identity: ModelIdentity,
    cache: Cache,
    classes: Classes | None,
    edit: Edit | None,
    site: Site | None = None,
) -> dict[str, ArrayStore]:
    """A store for each output of `Model.read`, by name, and for any other `site`. An edit keeps only the logits."""

    def store(kind: str, detail: str = "", **scope: object) -> ArrayStore:
        return ArrayStore(cache_root(cache), kind, model_scope(identity) | scope, model_labels(identity, detail))

    stores = {}
    if edit is None:
        for each in model.sites if site is None else (*model.sites, site.whole):
            joins = joins_scope(model, HookPoint(0, each.component, each.tower == "vision"))
            stores[str(each)] = store("activations", str(each), site=str(each), **joins)
        stores |= {"embedding": store("embeddings"), "features": store("features")}
    if classes is not None:
        detail = f"{len(classes.names)} classes" + (", edited" if edit else "")
        scope = logits_scope(classes, edit, isinstance(model, Generates)) | (edited_scope(identity) if edit else {})
        stores["logits"] = store("logits", detail, **scope)
    return stores


@dataclass(frozen=True, eq=False)
class Outputs:
    """What the cache holds for some clips. `fill` computes an output that turns out to be missing or damaged."""

    clips: ClipSet
    keys: tuple[str, ...]
    stores: dict[str, ArrayStore]
    samples: Samples
    fill: Callable[[str], object]

    def read(self, name: str, layer: int | None = None) -> Float[np.ndarray, "clip ..."]:
        """An output, one layer of a site, or a surface feature."""
        if name in SURFACE_SIZES:
            return self.samples.surface(self.clips, name)
        if name not in self.stores:
            raise InterpError(f"no {name} were recorded; pass classes= to interp.record")
        return self.stores[name].read(self.keys, name if layer is None else f"layer.{layer}", partial(self.fill, name))

    def sizes(self, name: str) -> list[int]:
        """The layers, width and heads of a site that is not among the model's own, which are stored with it."""
        return self.stores[name].read(self.keys, "sizes", partial(self.fill, name))[0].astype(int).tolist()


class Recording:
    """A model's outputs on some clips, each computed when it is first needed. An `edit` applies to the logits.

    A `site` that is not among the model's own is one more output, which takes a pass of its own. The regimes
    `alongside` are recorded in the same passes.
    """

    def __init__(
        self,
        model: Model,
        clips: ClipSet,
        cache: Cache,
        *,
        regime: str = "standard",
        classes: Classes | None = None,
        edit: Edit | None = None,
        site: Site | None = None,
        alongside: Sequence[str] = (),
    ) -> None:
        self._inputs = Inputs(model, cache)
        self.identity = self._inputs.identity
        self._model = model
        self._clips = clips
        self._cache = cache
        self._site = None if site is None or site in model.sites else site.whole
        self._options: dict[str, Any] = {"regime": regime, "classes": classes, "alongside": alongside}
        self._edit = edit
        self._stores = output_stores(model, self.identity, cache, classes, edit, self._site)
        # Not every model gives features.
        self._usual_outputs = [name for name in self._stores if name != "features"]
        if self._site is not None and classes is None:
            self._usual_outputs = [str(self._site)]
        self._state_size(site, regime, classes)
        for computation in self._computations(self._usual_outputs):
            fill_on_workers(model, clips, cache, computation)
        self.requests = self._inputs.requests(clips, regime, classes)
        self.keys = tuple(request.key for request in self.requests)

    def _state_size(self, asked: Site | None, regime: str, classes: Classes | None) -> None:
        """Say what the missing activations will take, if that is much. A site that the model lacks is refused here."""
        model = self._model
        site = self._site and asked
        a_clip = 4 * len(model.sites) * self.identity.layers * self.identity.d_model
        if self._edit is not None or (site is None and not is_large(a_clip * len(self._clips))):
            return
        store = self._stores[str(self._site or model.sites[0])]
        known = Inputs(model, self._cache).known_requests(self._clips, regime, classes)
        missing = known.count(None) + len({each.key for each in known if each and each.key not in store})
        if missing and site is not None:
            stack = stack_with(model, site.tower, site.component)
            a_clip = 4 * len(stack.layers(site.component)) * stack.d_model
        where = f"they go into the cache at {root}" if (root := cache_root(self._cache)) else "they stay in memory"
        state_size(a_clip * missing, f"the activations of {missing:,} clips", where)

    def output(self, name: str, layer: int | None = None) -> Float[np.ndarray, "clip ..."]:
        """An output, one layer of a site, or a surface feature, computed first if need be."""
        return self._outputs(self.fill).read(name, layer)

    def without_model(self) -> Outputs:
        """The same outputs, in an object that does not keep the weights in memory.

        What goes missing is computed by the model if that is still alive, and else by loading it again.
        """
        alive = weakref.ref(self._model)
        recipe = self._model.recipe if isinstance(self._model, LocalModel) else None
        edits, gate = self._model.edits, self._model.gate
        # Copied out, because `refill` must not refer to this object, which holds the model.
        identity = self.identity
        clips = self._clips
        keys = self.keys
        stores = self._stores
        options = self._options.copy()
        options.update(cache=cache_root(self._cache) or False, edit=self._edit, site=self._site)

        def refill(name: str) -> None:
            model = alive()
            if model is None and recipe is not None:
                model = recipe.load(**dict(recipe.arguments)).with_(edits, gate)
            if model is None:
                raise InterpError(
                    f"part of the cache is damaged or gone, and {identity.name} is no longer in memory to compute it; "
                    "load the model and record the clips again"
                )
            again = Recording(model, clips, **options)
            if model_scope(again.identity) != model_scope(identity) or again.keys != keys:
                raise InterpError(f"{identity.name} or the clips have changed since they were recorded; record again")
            again.fill(name)
            for store in stores.values():
                store.refresh()

        return self._outputs(refill)

    def _outputs(self, fill: Callable[[str], object]) -> Outputs:
        return Outputs(self._clips, self.keys, self._stores, self._inputs.samples, fill)

    def complete(self) -> None:
        """Check every byte of this model's outputs, and compute whatever is damaged or missing."""
        inputs = self._inputs
        for store in (*self._stores.values(), inputs.encoded, inputs.samples.surfaces):
            store.verify()
        self.fill()

    def fill(self, *names: str) -> None:
        """Run the model on the clips that lack any of these outputs, or of the usual ones, and store all it gives."""
        for computation in self._computations(names or self._usual_outputs):
            if all(map(computation.is_done, self.requests)):
                continue
            if self._model.identity != self.identity:
                name = self.identity.name
                raise InterpError(f"{name} has changed since these clips were recorded; record them again")
            if tuple(each.key for each in fill(self._model, self._clips, self._cache, computation)) != self.keys:
                raise InterpError("the clips have changed since they were recorded; record them again")

    def _computations(self, names: Sequence[str]) -> list[Computation]:
        usual = [name for name in names if name != str(self._site)]
        computations = [_recording(self._stores, usual, None, self._edit, self._options)] if usual else []
        if len(usual) < len(names):
            computations.append(_recording(self._stores, [str(self._site)], self._site, None, self._options))
        return computations


def _recording(
    stores: dict[str, ArrayStore], names: Sequence[str], site: Site | None, edit: Edit | None, options: dict[str, Any]
) -> Computation:
    """One pass, for the outputs of `Model.read` or for another `site`. It stores all that it gives."""

    def compute(inputs: Inputs, batch: Sequence[Request]) -> None:
        model, given = inputs.model, list(map(inputs.build, batch))
        if site is None:
            outputs = model.read(given, options["classes"], edit)
        else:
            outputs = {str(site): require_transformers(model).read_site(given, site)}
            parts = stack_with(model, site.tower, site.component).parts(site.component)
        for name in filter(stores.__contains__, outputs):
            for request, value in zip(batch, outputs[name], strict=True):
                inputs.require_finite(request, value, name)
                arrays = {name: value}
                if site is not None or name in map(str, model.sites):
                    arrays = {f"layer.{k}": vector for k, vector in enumerate(value)}
                if site is not None:
                    arrays["sizes"] = np.array([*value.shape, parts], np.float32)
                # Features are large, and only prompt tuning reads them, which it does for moving clips.
                if name != "features" or name in names or request.clip.static_frame is None:
                    stores[name].add(request.key, arrays)

    def entries(request: Request) -> tuple[tuple[ArrayStore, str], ...]:
        return tuple((stores[name], request.key) for name in names)

    pixels = site is not None and site.tower == "vision"
    return Computation("Recording", list(stores.values()), entries, compute, **options, pixels=pixels)
