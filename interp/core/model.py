"""What a model is given and gives back, and what every kind of model can do."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
from jaxtyping import Float, Shaped, UInt8

from interp.core import display
from interp.core.classes import Classes
from interp.core.digests import array_digest, digest
from interp.core.edits import Edit
from interp.core.errors import InterpError, require_at_least
from interp.core.identity import UNNAMED, ModelIdentity
from interp.core.sites import Site

GATED_RESPONSE = "I don't know."
"""What a model says to a prompt that its gate has stopped."""

_Own = TypeVar("_Own", bound="Model")


@dataclass(frozen=True)
class Prompt:
    """The text given with a clip, where the question lies in it, and the times of the clip's frames in seconds.

    A `raw` prompt goes through no chat template. Any `system` text is a turn of its own, before the user's.
    """

    text: str
    question_span: tuple[int, int]
    times: tuple[float, ...] = ()
    duration: float = 0.0
    raw: bool = False
    system: str = ""


@dataclass(frozen=True, eq=False)
class ModelInput:
    """A prompt with its frames: pixels, or the features of a model that `caches_frames`. None is text alone.

    `static` says that all the frames are the same.
    """

    prompt: Prompt
    frames: Shaped[np.ndarray, "frame ..."] | None
    static: bool = False

    @cached_property
    def frames_digest(self) -> str:
        return "" if self.frames is None else array_digest(self.frames)


@dataclass(frozen=True)
class Decoding:
    """Greedy at temperature 0; otherwise sampling from the likeliest tokens that together have probability `top_p`.

    With `json_keys`, a response is held to one JSON object that has a string under each, in that order.
    """

    max_new_tokens: int
    temperature: float
    top_p: float = 1.0
    json_keys: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_at_least("max_new_tokens", self.max_new_tokens, 1)
        if not 0 <= self.temperature < float("inf"):
            raise InterpError(f"temperature is {self.temperature}; it must be 0 or a positive number")
        if not 0 < self.top_p <= 1:
            raise InterpError(f"top_p is {self.top_p}; it must be above 0, and at most 1")
        if self.top_p < 1 and not self.temperature:
            raise InterpError(
                f"top_p is {self.top_p}, which greedy decoding ignores; set a temperature, or leave it out"
            )

    @property
    def json_schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {key: {"type": "string"} for key in self.json_keys},
            "required": list(self.json_keys),
            "additionalProperties": False,
        }


OWN_TEMPERATURE = "its responses are samples at its own default"
"""In the `problem` of a response for which an endpoint would take no temperature."""


@dataclass(frozen=True)
class Completion:
    """The outcome of one prompt. `reasoning` is any trace that came apart from the `text`.

    A response's `finish` is `stop`, `length`, `gated` or `refused`, and its `problem` says what was not done as asked.
    With no response, `finish` is `failed`, or `unanswered` where the server works but has none for this one input, and
    `problem` says why. A gate adds its score, whether it `covered` the prompt, and any word that gave the score.
    `opening_log_probs` are those of a response that starts with each text that was asked about.
    """

    text: str
    finish: str
    reasoning: str = ""
    problem: str = ""
    gate_score: float | None = None
    covered: bool = True
    gate_word: str = ""
    opening_log_probs: tuple[float, ...] = ()


@dataclass(frozen=True)
class Recipe:
    """How another process gets the same model: a function, and its arguments by name."""

    load: Callable[..., "Model"]
    arguments: tuple[tuple[str, Any], ...]


class Decision(NamedTuple):
    """What a gate makes of a prompt. `token` is the place, among those that it read, of the one that gave the score."""

    score: float
    covered: bool
    stopped: bool
    token: int


@runtime_checkable
class PromptGate(Protocol):
    """What running a gate needs of it. `interp.Gate` explains the members.

    A gate that has `edits` lets a stopped prompt run again under them, and the model responds in its own words.
    """

    @property
    def layer(self) -> int: ...

    @property
    def site(self) -> Site: ...

    @property
    def over_tokens(self) -> bool: ...

    @property
    def threshold(self) -> float: ...

    @property
    def regime(self) -> str: ...

    @property
    def edits(self) -> tuple[Edit, ...]: ...

    @property
    def repeats_photos(self) -> bool: ...

    @property
    def fitted_on(self) -> frozenset[str]: ...

    @property
    def key(self) -> tuple[object, ...]: ...

    def _decide(self, features: Float[np.ndarray, "token d"]) -> Decision: ...

    def require_fits(self, model: ModelIdentity) -> None: ...

    def _repr_html_(self) -> str: ...


class Model:
    """What `interp.load` gives. The first of its `sites` is the default, and `templates` put class names into words.

    `edits` are made in every pass. A `gate` is only carried here, for `ask` to use.
    """

    sites: tuple[Site, ...] = ()
    templates: tuple[str, ...] = ()
    batch_size: int
    edits: tuple[Edit, ...] = ()
    gate: PromptGate | None = None

    caches_frames = False
    """Whether it can `encode` each frame apart from the others, into features that the cache keeps."""

    def __repr__(self) -> str:
        return f"Model({self.identity}{f', with {self.gate!r}' if self.gate else ''})"

    def _repr_html_(self) -> str:
        identity = self.identity
        about: dict[str, object] = {"layers": identity.layers, "d_model": identity.d_model, "dtype": identity.dtype}
        about |= {"frames": identity.frames, "resolution": identity.resolution}
        about["edits"] = "\n".join(
            f"{e.point.component} at layer {e.point.layer}, {e.tokens} tokens" for e in self.edits
        )
        facts = display.facts({name: value for name, value in about.items() if value})
        return (
            display.heading(identity.label + self.gate_label) + facts + (self.gate._repr_html_() if self.gate else "")
        )

    @property
    def identity(self) -> ModelIdentity:
        raise NotImplementedError

    @property
    def gate_label(self) -> str:
        """What follows the name of a model that has a gate on."""
        if self.gate is None:
            return ""
        return ", gated and steered" if self.gate.edits else ", gated"

    def with_(self: _Own, edits: Sequence[Edit], gate: PromptGate | None) -> _Own:
        """The same loaded weights, with these edits and this gate in place of its own."""
        other = copy(self)
        other.edits, other.gate = tuple(edits), gate
        return other

    def _edits_name(self) -> str:
        if all(edit.key is not None for edit in self.edits):
            return digest([edit.fields for edit in self.edits]) if self.edits else ""
        return f"{UNNAMED} {digest([os.getpid(), *map(id, self.edits)])}"

    def frames_identity(self, identity: ModelIdentity) -> ModelIdentity:
        """Its `identity`, less what changes neither the features of frames nor rendered prompts."""
        return replace(identity, edits="")

    def prepare_cache(self, root: Path | None) -> None:
        """Before work on a cache: leave there what names this model, or check that weights in memory can be keyed."""

    def turn(self) -> AbstractContextManager[object]:
        """A block in which the model may run. It loads the weights, and waits for any other thread that has them."""
        return nullcontext()

    def read(
        self, inputs: Sequence[ModelInput], classes: Classes | None = None, edit: Edit | None = None
    ) -> dict[str, Float[np.ndarray, "input ..."]]:
        """From one pass: `[input, layer, d_model]` under the name of each site, and the `embedding`.

        With classes, also the raw `logits`. A `Classifier` adds the `features` that logits depend on.
        """
        raise NotImplementedError

    def encode(self, pixels: UInt8[np.ndarray, "frame height width 3"]) -> Float[np.ndarray, "frame token d_model"]:
        raise NotImplementedError


class Generates(Model):
    """A model that is prompted, and responds in text. It is shown a photo `photo_frames` times."""

    photo_frames = 1

    @property
    def template_version(self) -> str:
        """Changes whenever `render` could give another text for the same prompt."""
        raise NotImplementedError

    def render(self, prompt: Prompt) -> str:
        """The full text that is tokenised. Loads no weights."""
        raise NotImplementedError

    def reasoning_marks(self) -> frozenset[str]:
        """The control tokens that set its reasoning apart. Loads the tokenizer only if no file on the disk says."""
        return frozenset()

    def complete(
        self,
        inputs: Sequence[ModelInput],
        decoding: Decoding,
        seeds: Sequence[int],
        deliver: Callable[[int, Completion], None],
    ) -> None:
        """Respond to a batch, handing each completion over with its row as soon as it is ready."""
        raise NotImplementedError


class Classifier(Model):
    """A model that compares a clip's embedding with those of texts."""

    def text_embeddings(self, texts: Sequence[str]) -> Float[np.ndarray, "text d"]:
        """Embed texts as they stand, in the space of the `embedding` that `read` gives."""
        raise NotImplementedError

    def prompt_learner(self, classes: Classes) -> tuple[Any, Any]:
        """A `[class, token, d]` tensor of context vectors, and a function from (context, features) to logits."""
        raise NotImplementedError


@runtime_checkable
class Encoder(Protocol):
    """A video and text encoder of your own, for `interp.load`. Both methods may return arrays or tensors.

    `version` goes into cache keys, so change it whenever the encoder's outputs could change. The weights of a torch
    module are hashed as well. `d_model` is the width of an embedding.
    """

    version: str
    d_model: int

    def embed_videos(self, videos: UInt8[np.ndarray, "video frame height width 3"]) -> Any:
        """One embedding for each video, as `[video, d_model]`.

        Args:
            videos: RGB frames, at the size that they have in the file.
        """

    def embed_texts(self, texts: list[str]) -> Any:
        """One embedding for each text, as `[text, d_model]`.

        Args:
            texts: The class names, each put into every template.
        """
