"""`interp.doctor`: a generative model's fast paths against plain transformers, on made-up clips."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from interp.core.arguments import public
from interp.core.directions import Direction
from interp.core.errors import InterpError
from interp.core.model import EncodesFrames, Model, ModelInput, Prompt
from interp.core.progress import tracked
from interp.core.sites import Site
from interp.core.steering import Steer
from interp.models.batches import assemble
from interp.models.decoding import Continuation
from interp.models.edits import Edits, pushing
from interp.models.generative import GenerativeModel
from interp.models.hooks import Hooked, Visit
from interp.models.plain import plain_pass

_QUESTIONS = ("What moves?", "Which of the two balls gets to the end of the ramp first, and why?", "Is it red or blue?")
_STEPS = 4
Outcome = tuple[bool, str]


@public
def doctor(model: Model) -> pd.DataFrame:
    """Each `check`, whether it `passed`, and a `detail`. The first row gives the token that is read by default.

    Differences are measured against the size of what is compared. They may reach 0.1% in float32 and 5% otherwise.
    """
    if not isinstance(model, GenerativeModel):
        raise InterpError(f"doctor checks local generative models, and {model.identity.name} is not one")
    patient = _Patient(model)
    checks: dict[str, Callable[[], Outcome]] = {
        "the token that is read": patient.token,
        "layers equal the plain model's": patient.layers,
        "logits equal the plain model's": patient.logits,
        "alone equals batched": patient.batched,
        **({"frames and times reach the model": patient.frames} if model.identity.frames else {}),
        "steering moves its layer and no earlier one, at every step": patient.steering,
        "doses in one batch equal plain hooks": patient.doses,
        "answers to interleaved clips equal the plain model's": patient.answers,
    }
    rows = []
    for name, check in tracked(checks.items(), "Checking"):
        try:
            rows.append((name, *check()))
        except Exception as error:  # An architecture that nobody has tried can fail in any way.
            rows.append((name, False, f"{type(error).__name__}: {error}"))
    return pd.DataFrame(rows, columns=["check", "passed", "detail"])


class _Watching(Hooked):
    """Keeps the last token's residuals of every pass, after any edit."""

    def __init__(self, hooked: Hooked) -> None:
        super().__init__(hooked.module, hooked.blocks, hooked.final_norm)
        self._hooked, self.seen = hooked, list[Tensor]()

    def _pass(self, arguments: Mapping[str, Any], visit: Visit, layers: list[int], finish: bool) -> Any:
        def watch(layer: int, residual: Tensor) -> Tensor:
            edited = visit(layer, residual)
            self.seen.append(edited[0, -1].float().cpu())
            return edited

        return self._hooked._pass(arguments, watch, list(range(self.layers)), finish)


class _Patient:
    def __init__(self, model: GenerativeModel) -> None:
        self._model, self._identity, self.hooked, self._builder = model, model.identity, model._hooked, model._builder
        self._tolerance = 1e-3 if self._identity.dtype == "float32" else 5e-2
        count, rng = self._identity.frames or 0, np.random.default_rng(0)
        videos = [rng.integers(0, 256, (count, 14, 14, 3), np.uint8).repeat(16, 1).repeat(16, 2) for _ in range(2)]
        # The first video comes back after the second, which shows anything that the model kept in between.
        self._plain = [
            ModelInput(
                Prompt(text, (0, len(text)), tuple(float(at * (1 + 2 * which)) for at in range(count)), 3.0 * count),
                videos[which] if count else None,
            )
            for text, which in zip(_QUESTIONS, (0, 1, 0), strict=True)
        ]

    @cached_property
    def _inputs(self) -> list[ModelInput]:
        if not isinstance(model := self._model, EncodesFrames):
            return self._plain
        return [replace(each, frames=model.encode(np.asarray(each.frames))) for each in self._plain]

    @cached_property
    def _alone(self) -> Tensor:
        return torch.cat([torch.from_numpy(self._model.read([each])[str(Site())]) for each in self._inputs])

    def _reference(self, row: int, reply: list[int], steer: Steer | None = None) -> tuple[Tensor, Tensor]:
        return plain_pass(self.hooked, self._builder.processed(self._plain[row]), reply, steer)

    def _agree(self, ours: Tensor, expected: Tensor) -> Outcome:
        error = float(((ours - expected).norm(dim=-1) / expected.norm(dim=-1).clamp(min=1e-6)).max())
        return error <= self._tolerance, f"largest difference {error:.1e}"

    def _steer(self, alpha: float) -> Steer:
        layer, vector = (
            (self._identity.layers - 1) // 2,
            np.random.default_rng(0).standard_normal(self._identity.d_model),
        )
        size = float(self._alone[0, layer].norm())
        return Steer(
            Direction(vector / np.linalg.norm(vector), 1.0, size, layer, Site(), "random", self._identity), alpha
        )

    def _continued(self, hooked: Hooked, inputs: list[ModelInput], edits: Edits) -> Continuation:
        return Continuation(hooked, assemble(self._builder, inputs, hooked.module), edits)

    def token(self) -> Outcome:
        ids, decode = self._builder.processed(self._plain[0])["input_ids"][0].tolist(), self._builder.tokenizer.decode
        once = ids[:2] != [self._builder.tokenizer.bos_token_id] * 2
        detail = (
            f"{decode(ids[-1:])!r}, the last of {len(ids)}, in {decode(ids[-12:])!r}; blocks at {self.hooked.blocks}"
        )
        return once, detail + "; the prompt starts twice" * (not once)

    def layers(self) -> Outcome:
        return self._agree(self._alone, torch.stack([self._reference(row, [])[0][:, 0] for row in range(3)]))

    def logits(self) -> Outcome:
        ours = self._continued(self.hooked, self._inputs[:1], {})._logits.log_softmax(-1).cpu()
        return self._agree(*(each - each.mean() for each in (ours, self._reference(0, [])[1])))

    def batched(self) -> Outcome:
        parts = [self._inputs[at : at + self._model.batch_size] for at in range(0, 3, self._model.batch_size)]
        return self._agree(torch.cat([torch.from_numpy(self._model.read(p)[str(Site())]) for p in parts]), self._alone)

    def frames(self) -> Outcome:
        given, pixels = self._plain[0], np.asarray(self._plain[0].frames)
        made = self._builder.processed(given)

        def changes(other: ModelInput) -> bool:
            return any(not torch.equal(value, made[name]) for name, value in self._builder.processed(other).items())

        marked = [
            np.where(np.arange(len(pixels))[:, None, None, None] == at, 255 - pixels, pixels)
            for at in range(len(pixels))
        ]
        reached = sum(changes(replace(given, frames=each)) for each in marked)
        timed = changes(replace(given, prompt=replace(given.prompt, times=self._plain[1].prompt.times)))
        needed = self._model._runtime.family.timed and len(pixels) > 1
        detail = f"{reached} of {len(pixels)} frames; the model is {'told' if timed else 'not told'} their times"
        return reached == len(pixels) and timed >= needed, detail

    def steering(self) -> Outcome:
        steer, watching = self._steer(0.5), _Watching(self.hooked)
        edits = pushing([steer], self._identity.layers, self._identity.d_model)
        (tokens,) = self._continued(watching, self._inputs[:1], edits).generate(_STEPS, ())
        ours = torch.stack(watching.seen).unflatten(0, (_STEPS, -1)).transpose(0, 1)[: steer.direction.layer + 1]
        expected = self._reference(0, tokens[:-1])[0][: len(ours)]
        expected[-1] += torch.tensor(steer.offset)
        return self._agree(ours, expected)

    def doses(self) -> Outcome:
        steers, opening = [None, self._steer(0.5), self._steer(-0.5)], "I do not know"
        ours = [reply.opening_log_probs for reply in self._model.reply(self._inputs[1], steers, 0, [opening])]
        (tokens,) = self._builder.reply_tokens([opening])
        expected = [[self._reference(1, tokens, steer)[1][range(len(tokens)), tokens].sum()] for steer in steers]
        return self._agree(torch.tensor(ours), torch.tensor(expected))

    def answers(self) -> Outcome:
        """Each token must be the plain model's choice, or tie with it to within rounding."""
        size, gaps = self._model.batch_size, []
        parts = [self._continued(self.hooked, self._inputs[at : at + size], {}) for at in range(0, 3, size)]
        for row, tokens in enumerate(tokens for part in parts for tokens in part.generate(_STEPS, ())):
            log_probs = self._reference(row, tokens[:-1])[1]
            gaps.append(float((log_probs.max(dim=1).values - log_probs[range(_STEPS), tokens]).max()))
        return max(gaps) <= 10 * self._tolerance, f"a chosen token trails the likeliest by at most {max(gaps):.1e} nats"
