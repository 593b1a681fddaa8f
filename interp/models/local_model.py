"""What generative and contrastive models have in common: weights that run on this machine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Float, UInt8

from interp.core.costs import Costs
from interp.core.digests import digest
from interp.core.frames import Frames
from interp.core.identity import UNNAMED, ModelIdentity
from interp.core.model import Model, ModelInput, Recipe
from interp.core.sites import HookPoint, Site, Stack
from interp.core.token_activations import TokenPieces
from interp.models.sources.checkpoints import Checkpoint
from interp.models.sources.known_models import note_in_cache
from interp.models.sources.peft_folders import PeftFolder
from interp.models.sources.source import LoadOptions, Source

if TYPE_CHECKING:
    from transformers import PreTrainedModel

version = cache(metadata.version)  # A look-up takes milliseconds.


class LocalModel(Model):
    """A transformers model whose weights come from a checkpoint or from the user's memory."""

    def __init__(
        self, source: Source, identity: ModelIdentity, options: LoadOptions, load: Callable[..., Model]
    ) -> None:
        """The `weights` of `identity` are filled in from the source. `load` is `interp.load`, for the recipe."""
        self._source = source
        self._identity = identity
        self._options = options
        self._load = load
        self.batch_size = options.batch_size
        self._lock = RLock() if isinstance(source, Checkpoint) else source.lock
        self._last_state: list[str] = []  # A list, so that edited and gated copies share it.

    @property
    def identity(self) -> ModelIdentity:
        """Made anew each time, because a model in memory can change."""
        return self._identity_with(self._options.adapter)

    def frames_identity(self, identity: ModelIdentity) -> ModelIdentity:
        adapter = self._options.adapter
        return super().frames_identity(self._identity_with(None) if adapter and adapter.language_only else identity)

    def _identity_with(self, adapter: PeftFolder | None) -> ModelIdentity:
        weights, state = (self._source.weights, "") if isinstance(self._source, Checkpoint) else self._source.hashes()
        if self._options.blocks:
            weights = digest([weights, self._options.blocks])
        name = self._identity.name
        if adapter:
            name, weights = f"{name} (adapter {adapter.weights[:6]})", digest([weights, "adapter", adapter.weights])
        if (seed := self._options.untrained_seed) is not None:
            name = f"{name} (untrained, seed {seed})"
            weights = digest([weights, "untrained", seed, self._initialised_by])
        dtype = self._options.dtype if isinstance(self._source, Checkpoint) else self._source.dtype
        return replace(self._identity, name=name, weights=weights, dtype=dtype, edits=self._edits_name(), state=state)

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
        """How another process can load it, with no edits. None for a model that lives in memory only."""
        source = self._source
        if not isinstance(source, Checkpoint):
            return None
        place = {"model": str(source.folder)} if source.folder else {"model": source.name, "revision": source.weights}
        adapter = self._options.adapter
        return Recipe(
            self._load, tuple((place | vars(self._options) | {"adapter": adapter and adapter.folder}).items())
        )

    def prepare_cache(self, root: Path | None) -> None:
        if not isinstance(self._source, Checkpoint):
            with self._lock:
                self._source.require_no_hooks()
                weights, state = self._source.hashes()
                if self._last_state != [weights, state] or state.startswith(UNNAMED):
                    self._last_state[:] = weights, state
                    self._drop_stale_state()
        elif root is not None:
            initialised_by = "" if self._options.untrained_seed is None else self._initialised_by
            note_in_cache(root, self._source, self._options.dtype, self.template_version, initialised_by)

    @property
    def _is_named(self) -> bool:
        """Whether the module ran no code of the user's own, when it was last looked at."""
        return not any(each.startswith(UNNAMED) for each in self._last_state)

    @contextmanager
    def turn(self) -> Iterator[None]:
        from interp.models.sources.inference import for_inference

        with self._lock, for_inference(lambda: self._module):
            yield

    @property
    def _module(self) -> "PreTrainedModel":
        raise NotImplementedError

    def _drop_stale_state(self) -> None:
        """Drop whatever was worked out from weights or a processor that have since changed."""
        raise NotImplementedError

    def untrained(self, seed: int) -> "LocalModel":
        """The same architecture, processor and settings, with weights initialised from a seed. Loads nothing."""
        raise NotImplementedError

    def stack(self, vision: bool = False) -> Stack:
        """The sizes of the model's blocks, or of the vision tower that feeds them. Loads no weights."""
        raise NotImplementedError

    def costs(self) -> Costs:
        """An estimate from the model's configuration, which loads no weights."""
        raise NotImplementedError

    def preview(self, frames: Frames) -> UInt8[np.ndarray, "frame height width 3"]:
        """The frames as the model gets them. Loads no weights."""
        raise NotImplementedError

    def plain_arguments(self, model_input: ModelInput) -> Mapping[str, Any]:
        """The arguments with which the plain model gives what this one does, for an input that holds pixels."""
        raise NotImplementedError

    def token_table(self, model_input: ModelInput, vision: bool = False) -> pd.DataFrame:
        """What each token of the prompt is, or each of the vision tower's, for an input that holds pixels."""
        raise NotImplementedError

    def read_site(self, inputs: Sequence[ModelInput], site: Site) -> Float[np.ndarray, "input layer d"]:
        """Record a site that is not among the model's `sites`. A vision tower's inputs hold pixels."""
        raise NotImplementedError

    def read_tokens(self, inputs: Sequence[ModelInput], points: Sequence[HookPoint], tokens: str) -> list[TokenPieces]:
        """Record each token of a group, at one component of rising layers."""
        raise NotImplementedError
