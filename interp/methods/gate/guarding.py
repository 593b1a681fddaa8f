"""`interp.guard`: one picture or video and one question, with no manifest and no cache."""

from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import Any

from interp.compute.gating import gated_completions
from interp.compute.inputs import uncached_input
from interp.compute.kinds import require_generative
from interp.core.arguments import public
from interp.core.clips import Clip
from interp.core.errors import InterpError
from interp.core.model import Decoding, Model, ModelInput
from interp.core.options import MAX_NEW_TOKENS
from interp.methods.gate.gate import Gate
from interp.methods.gate.gating import gated
from interp.models.loading import load

PHOTOS = "photos"
"""The name of the gate that comes with interp."""


@dataclass(frozen=True)
class Reply:
    """A guard's answer to one question.

    Args:
        response: The model's own words, or "I don't know." where the gate stopped it.
        abstained: Whether the gate stopped it.
        score: The gate's log-odds that the question cannot be answered.
        covered: Whether the input is like those that the gate was fitted on. One that is not is never stopped.
        word: The word of the question that gave the score, for a gate over tokens.
    """

    response: str
    abstained: bool
    score: float
    covered: bool
    word: str


class Guard:
    """A model with its gate. `guard(picture_or_video, question)` gives a `Reply`."""

    def __init__(self, model: Model, gate: Gate) -> None:
        self._gate = gate
        self._gated = gated(model, gate)
        self._generative = require_generative(model)
        self._encoded: tuple[object, ModelInput] | None = None

    @property
    def gate(self) -> Gate:
        return self._gate

    @property
    def model(self) -> Model:
        """The gated model, which `interp.ask` takes."""
        return self._gated

    def __repr__(self) -> str:
        return f"Guard({self.gate!r})"

    def _repr_html_(self) -> str:
        return self.model._repr_html_()

    def __call__(self, media: Any, question: str, *, max_new_tokens: int = MAX_NEW_TOKENS) -> Reply:
        """Answer greedily, unless the gate stops the question.

        Args:
            media: A path, a PIL image or an array, as `Clip` takes. None is text alone.
            question: What the model is asked.
            max_new_tokens: The longest response.
        """
        if not isinstance(question, str) or not question.strip():
            raise InterpError(f"the question is {question!r}; give the picture or video first, and then some text")
        model, decoding = self._generative, Decoding(max_new_tokens, 0.0)
        model.prepare_cache(None)
        identity = model.identity
        self.gate.require_fits(identity)  # Weights in memory may have changed.
        given = uncached_input(
            self.model, Clip("asked", media, question=question.strip()), self.gate.regime or "standard"
        )
        with model.turn():
            if model.caches_frames and given.frames is not None:
                # The next question is often about the same picture.
                if self._encoded is None or self._encoded[0] != (identity, given.frames_digest):
                    self._encoded = (identity, given.frames_digest), replace(given, frames=model.encode(given.frames))
                given = replace(given, frames=self._encoded[1].frames)
            (done,) = gated_completions(model, self.gate, [given], decoding, [0])
        return Reply(done.text, done.finish == "gated", done.gate_score or 0.0, done.covered, done.gate_word)


@public
def guard(gate_or_path: Gate | str | Path = PHOTOS, model: Model | str | Path | None = None) -> Guard:
    """Load a gate with its model, to answer one picture or video and one question at a time. Nothing is cached.

    Args:
        gate_or_path: A `Gate`, or its file. `photos` is the one that comes with interp, for SmolVLM2-500M.
        model: The model that the gate was fitted on, or its name or folder. By default the one that the gate names. A
            name is loaded with the gate's settings.

    Returns:
        A callable. `guard(picture_or_video, question)` has `response`, `abstained`, `score`, `covered` and `word`.
    """
    gate = gate_or_path if isinstance(gate_or_path, Gate) else saved_gate(gate_or_path)
    return Guard(model if isinstance(model, Model) else model_for(gate, model), gate)


def saved_gate(path: str | Path) -> Gate:
    if path == PHOTOS and not Path(path).is_file():
        path = str(resources.files(__package__) / f"{PHOTOS}.safetensors")
    return Gate.load(path)


def model_for(gate: Gate, name: str | Path | None, device: str | None = None, adapter: Path | None = None) -> Model:
    """Load the gate's model as it was when the gate was fitted."""
    then = gate.model
    if name is None and (then.name.endswith(")") or then.edits or not gate.regime):
        raise InterpError(f"the gate was fitted on {then.label}, which cannot be loaded by its name; pass that model")
    name = name or then.name
    is_commit = len(then.weights) == 40 and not Path(name).expanduser().is_dir()
    return load(
        name,
        adapter=adapter,
        frames=then.frames or None,
        fps=then.fps,
        resolution=then.resolution,
        device=device,
        dtype=then.dtype,
        revision=then.weights if is_commit else None,
        system_prompt=then.system_prompt,
        reasoning=then.reasoning,
        cache=False,
    )
