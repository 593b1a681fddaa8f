"""What generative and contrastive models have in common: weights that run on this machine."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

from interp.core.digests import digest
from interp.core.identity import ModelIdentity
from interp.core.model import Model, Recipe
from interp.models.sources.checkpoints import Checkpoint
from interp.models.sources.known_models import note_in_cache
from interp.models.sources.source import Source

version = cache(metadata.version)  # A look-up takes milliseconds, and every check of a model's kind makes two.


@dataclass(frozen=True)
class LoadOptions:
    """The arguments of `interp.load` that say how a model runs, under the same names. `dtype` has been settled."""

    frames: int | None
    resolution: int | None
    device: str | None
    dtype: str
    batch_size: int
    blocks: str | None
    untrained_seed: int | None
    fps: float | None
    system_prompt: bool
    reasoning: str | None


class LocalModel:
    """A model whose weights come from a checkpoint or from the user's memory."""

    def __init__(
        self, source: Source, identity: ModelIdentity, options: LoadOptions, load: Callable[..., Model]
    ) -> None:
        """The `weights` of `identity` are filled in from the source. `load` is `interp.load`, for the recipe."""
        self._source = source
        self._identity = identity
        self._options = options
        self._load = load
        self.batch_size = options.batch_size
        self._last_weights: list[str] = []  # A list, so that gated copies share it.

    def __repr__(self) -> str:
        return f"Model({self.identity})"

    @property
    def identity(self) -> ModelIdentity:
        """Made anew each time, because a model in memory can change."""
        weights = self._source.weights
        if self._options.blocks:
            weights = digest([weights, self._options.blocks])
        name = self._identity.name
        if (seed := self._options.untrained_seed) is not None:
            name = f"{name} (untrained, seed {seed})"
            weights = digest([weights, "untrained", seed, self._initialised_by])
        dtype = self._options.dtype if isinstance(self._source, Checkpoint) else self._source.dtype
        return replace(self._identity, name=name, weights=weights, dtype=dtype)

    @cached_property
    def _initialised_by(self) -> str:
        """The libraries that draw untrained weights. Other versions may draw others from the same seed."""
        if isinstance(self._source, Checkpoint) and self._source.recorded_with:
            return self._source.initialised_by
        return f"torch {version('torch').partition('+')[0]}, transformers {version('transformers')}"

    @property
    def template_version(self) -> str:
        if isinstance(self._source, Checkpoint) and self._source.recorded_with:
            return self._source.recorded_with
        return f"interp {version('interp')}, transformers {version('transformers')}"

    @property
    def recipe(self) -> Recipe | None:
        source = self._source
        if not isinstance(source, Checkpoint):
            return None
        place = {"model": str(source.folder)} if source.folder else {"model": source.name, "revision": source.weights}
        return Recipe(self._load, (*place.items(), *asdict(self._options).items()))

    def prepare_cache(self, root: Path) -> None:
        if isinstance(self._source, Checkpoint):
            initialised_by = "" if self._options.untrained_seed is None else self._initialised_by
            note_in_cache(root, self._source, self._options.dtype, self.template_version, initialised_by)
            return
        self._source.require_no_hooks()
        weights = self._source.weights
        if self._last_weights != [weights]:
            self._last_weights[:] = [weights]
            self._drop_stale_state()

    def _drop_stale_state(self) -> None:
        """Drop whatever was worked out from weights or a processor that have since changed."""
        raise NotImplementedError
