"""What the rest of the package knows about a model: an identity, and small protocols for what it can do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float, Shaped, UInt8

from interp.core.sites import Site
from interp.core.steering import Steer


@dataclass(frozen=True)
class ModelIdentity:
    """Known without loading weights. `name` is for people; `weights` is a commit or a hash of the files.

    `layers` counts residual layers, which is one more than the number of blocks.
    """

    name: str
    weights: str
    layers: int
    d_model: int
    dtype: str = "float32"
    frames: int | None = None
    resolution: int | None = None


@dataclass(frozen=True)
class Prompt:
    """The text given with a clip, where the question lies in it, and the times of the clip's frames in seconds."""

    text: str
    question_span: tuple[int, int]
    times: tuple[float, ...] = ()
    duration: float = 0.0


@dataclass(frozen=True, eq=False)
class ModelInput:
    """A prompt with its frames: encoded ones for a model that `EncodesFrames`, else pixels. None is text alone."""

    prompt: Prompt
    frames: Shaped[np.ndarray, "frame ..."] | None


@dataclass(frozen=True)
class Reply:
    """Generated text, and the log-probability that a reply starts with each of the openings asked about."""

    text: str
    opening_log_probs: tuple[float, ...]


@runtime_checkable
class Model(Protocol):
    """A model whose residual stream can be recorded. The first of `sites` is the default."""

    @property
    def identity(self) -> ModelIdentity: ...

    @property
    def sites(self) -> tuple[Site, ...]: ...

    @property
    def batch_size(self) -> int: ...

    def read(self, inputs: Sequence[ModelInput]) -> dict[Site, Float[np.ndarray, "input layer d_model"]]:
        """Every site at every layer, from one pass."""


@runtime_checkable
class EncodesFrames(Protocol):
    """A model that encodes each frame apart from the others, so that the result can be shared between clips."""

    def encode(self, pixels: UInt8[np.ndarray, "frame height width 3"]) -> Float[np.ndarray, "frame token d_model"]: ...


@runtime_checkable
class Generates(Protocol):
    """A model that is prompted, and replies in text."""

    @property
    def template_version(self) -> str:
        """Changes whenever `render` could give another text for the same prompt."""

    def render(self, prompt: Prompt) -> str:
        """The full text that is tokenised. Loads no weights."""

    def reply(
        self, model_input: ModelInput, steers: Sequence[Steer | None], max_new_tokens: int, openings: Sequence[str]
    ) -> list[Reply]:
        """One greedy reply for each steer, as one batch. None leaves the model alone."""
