"""What the rest of the package knows about a model: small protocols for what it can do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped, UInt8

from interp.core.classes import Classes
from interp.core.edits import Edit, Intervention
from interp.core.errors import InterpError, require_at_least
from interp.core.frames import Frames
from interp.core.identity import ModelIdentity
from interp.core.sites import HookPoint, Site, Stack

GATED_RESPONSE = "I don't know."
"""What a model says to a prompt that its gate has stopped."""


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
    """A prompt with its frames: encoded ones for a model that `EncodesFrames`, else pixels. None is text alone.

    `static` says that all the frames are the same.
    """

    prompt: Prompt
    frames: Shaped[np.ndarray, "frame ..."] | None
    static: bool = False


@dataclass(frozen=True)
class Response:
    """Generated text, and the log-probability that a response starts with each of the openings asked about.

    `rounding_error` is the error that half precision made in its edit, as a share of the change. None is unmeasured.
    `cut_off` says that the text reached its token limit, and is None where the cache did not keep that.
    """

    text: str
    opening_log_probs: tuple[float, ...]
    rounding_error: float | None = 0.0
    cut_off: bool | None = False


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
    `problem` says why.
    """

    text: str
    finish: str
    reasoning: str = ""
    problem: str = ""
    gate_score: float | None = None


@runtime_checkable
class Model(Protocol):
    """A model whose residual stream can be recorded. The first of `sites` is the default."""

    @property
    def identity(self) -> ModelIdentity: ...

    @property
    def sites(self) -> tuple[Site, ...]: ...

    @property
    def batch_size(self) -> int: ...

    @property
    def templates(self) -> tuple[str, ...]:
        """How class names are put into words, unless the user says otherwise."""

    def read(
        self, inputs: Sequence[ModelInput], classes: Classes | None = None, edit: Edit | None = None
    ) -> dict[str, Float[np.ndarray, "input ..."]]:
        """From one pass: `[input, layer, d_model]` under the name of each site, and the `embedding`.

        With classes, also the raw `logits`. A model that `TunesPrompts` adds the `features` that logits depend on.
        """


@dataclass(frozen=True)
class Recipe:
    """How another process gets the same model: a function, and its arguments by name."""

    load: Callable[..., Model]
    arguments: tuple[tuple[str, Any], ...]


@runtime_checkable
class Reloadable(Protocol):
    """A local model, which another process may be able to load too."""

    @property
    def recipe(self) -> Recipe | None:
        """How to load it again; None for a model that lives in memory only."""

    def prepare_cache(self, root: Path) -> None:
        """Before work on a cache: leave there what names this model, or check that weights in memory can be keyed."""


@runtime_checkable
class HasStacks(Protocol):
    def stack(self, vision: bool = False) -> Stack:
        """The sizes of the model's blocks, or of the vision tower that feeds them. Loads no weights."""


@runtime_checkable
class Reinitialisable(Protocol):
    def untrained(self, seed: int) -> Model:
        """The same architecture, processor and settings, with weights initialised from a seed. Loads nothing."""


@runtime_checkable
class EmbedsTexts(Protocol):
    def text_embeddings(self, texts: Sequence[str]) -> Float[np.ndarray, "text d"]:
        """Embed texts as they stand, in the space of the `embedding` that `read` gives."""


@runtime_checkable
class TunesPrompts(Protocol):
    def prompt_learner(self, classes: Classes) -> tuple[Any, Any]:
        """A `[class, token, d]` tensor of context vectors, and a function from (context, features) to logits."""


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


@runtime_checkable
class EncodesFrames(Protocol):
    """A model that encodes each frame apart from the others, so that the result can be shared between clips."""

    def encode(self, pixels: UInt8[np.ndarray, "frame height width 3"]) -> Float[np.ndarray, "frame token d_model"]: ...


@runtime_checkable
class Previews(Protocol):
    def preview(self, frames: Frames) -> UInt8[np.ndarray, "frame height width 3"]:
        """The frames as the model gets them. Loads no weights."""


@runtime_checkable
class RunsTransformers(HasStacks, Protocol):
    """A local transformers model. Its methods take inputs whose frames are pixels, unless they say otherwise."""

    def read_site(self, inputs: Sequence[ModelInput], site: Site) -> Float[np.ndarray, "input layer d"]:
        """Record a site that is not among the model's `sites`. A language tower takes inputs as `read` does."""

    def read_tokens(self, model_input: ModelInput, points: Sequence[HookPoint]) -> Float[np.ndarray, "point token d"]:
        """Record the tokens of `token_table`, at one component of rising layers."""

    def plain_arguments(self, model_input: ModelInput) -> Mapping[str, Any]:
        """The arguments with which the plain model gives what this one does."""

    def token_table(self, model_input: ModelInput, vision: bool = False) -> pd.DataFrame:
        """What each token of the prompt is, or each of the vision tower's, with all frames' tokens in one list."""


@runtime_checkable
class Generates(Protocol):
    """A model that is prompted, and responds in text."""

    @property
    def template_version(self) -> str:
        """Changes whenever `render` could give another text for the same prompt."""

    def render(self, prompt: Prompt) -> str:
        """The full text that is tokenised. Loads no weights."""

    def complete(
        self,
        inputs: Sequence[ModelInput],
        decoding: Decoding,
        seeds: Sequence[int],
        deliver: Callable[[int, Completion], None],
    ) -> None:
        """Respond to a batch, handing each completion over with its row as soon as it is ready."""


@runtime_checkable
class MayMarkReasoning(Protocol):
    def reasoning_marks(self) -> frozenset[str]:
        """The control tokens that set its reasoning apart. Loads the tokenizer only if no file on the disk says."""


@runtime_checkable
class DecodesToSchemas(Protocol):
    def require_schema_decoding(self) -> None:
        """Raise unless responses can be held to a JSON schema here. Loads no weights."""


@runtime_checkable
class PromptGate(Protocol):
    """Reads one layer at one site during the pass over a prompt. Above the threshold, the model abstains."""

    @property
    def layer(self) -> int: ...

    @property
    def site(self) -> Site: ...

    @property
    def threshold(self) -> float: ...

    @property
    def regime(self) -> str:
        """The regime that the threshold was set under."""

    @property
    def key(self) -> tuple[object, ...]:
        """All that decides which prompts are above the threshold, for cache keys."""

    def scores(self, features: Float[np.ndarray, "*clips d"]) -> Float[np.ndarray, " clip"]: ...

    @property
    def fitted_on(self) -> frozenset[str]:
        """The marks of the scenes that gave the gate, or its steer."""

    def require_fits(self, model: ModelIdentity) -> None:
        """Raise unless the model has the weights and the settings that the threshold was set with."""


@runtime_checkable
class SteeringGate(PromptGate, Protocol):
    """A gate above whose threshold the prompt runs again under `edits`, and the model responds in its own words."""

    @property
    def edits(self) -> tuple[Edit, ...]: ...

    def rounding_problem(self, error: float, dtype: str) -> str:
        """What to say of this error of half precision in the edits, as a share of the change. Empty if it is small."""


@runtime_checkable
class Editable(Protocol):
    """A generative model whose forward pass can be edited, or stopped by a gate."""

    def respond(
        self, model_input: ModelInput, edits: Sequence[Intervention], max_new_tokens: int, openings: Sequence[str]
    ) -> list[Response]:
        """One greedy response for each intervention, as one batch. None leaves the model alone."""

    def with_gate(self, gate: PromptGate) -> Model:
        """The same weights, with the gate at work whenever they `complete` a prompt."""

    @property
    def gate(self) -> PromptGate | None: ...

    @property
    def shared_blocks(self) -> range:
        """The blocks that make no keys and values, and attend with those of blocks below."""

    def promoted(self, vector: Float[np.ndarray, " d_model"], count: int) -> list[tuple[str, float]]:
        """The tokens whose logits a residual vector raises most, then those that it lowers most, with the changes.

        Under-trained tokens are left out.
        """
