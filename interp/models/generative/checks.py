"""What `doctor` checks in a generative model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from interp.core.edits import Edit, add
from interp.core.model import Decoding, ModelInput, Prompt
from interp.core.sites import HookPoint, Site
from interp.models.agreement import Check, Outcome, agree, made_up_videos, tolerance
from interp.models.generative.model import GenerativeModel
from interp.models.generative.plain import PlainPass, plain_pass
from interp.models.transformers_types import Arguments

# Some templates take off the white space that the last one has.
_QUESTIONS = ("What moves?", "Which of the two balls gets to the end of the ramp first, and why?", "Red or blue?\n")
# The first video comes back after the second, which shows anything that the model kept in between.
_VIDEO_OF_QUESTION = (0, 1, 0)
_SECONDS_BETWEEN_FRAMES = (1.0, 3.0)
_NEW_TOKENS = 4
_GREEDY = Decoding(_NEW_TOKENS, 0.0)


def generative_checks(model: GenerativeModel) -> dict[str, Check]:
    checks = _GenerativeChecks(model)
    by_name: dict[str, Check] = {
        "the token that is read": checks.token,
        "inputs equal those of the model's documented call": checks.inputs,
        "layers equal the plain model's": checks.layers,
        "logits equal the plain model's": checks.logits,
        "alone equals batched": checks.batched,
        "frames and times reach the model": checks.frames,
        "steering moves its layer and no earlier one, at every step": checks.steering,
        "doses in one batch equal plain hooks": checks.doses,
        "answers to interleaved clips equal the plain model's": checks.responses,
    }
    if not model.identity.frames:
        del by_name["frames and times reach the model"]
    return by_name


def _made_up_inputs(frames: int, system: str) -> list[ModelInput]:
    videos = made_up_videos(frames)
    inputs = []
    for question, video in zip(_QUESTIONS, _VIDEO_OF_QUESTION, strict=True):
        times = tuple(frame * _SECONDS_BETWEEN_FRAMES[video] for frame in range(frames))
        prompt = Prompt(question, (0, len(question)), times, duration=3.0 * frames, system=system)
        inputs.append(ModelInput(prompt, videos[video] if frames else None))
    return inputs


class _GenerativeChecks:
    """Each public method is one check, on three made-up prompts. What several checks need is computed once."""

    def __init__(self, model: GenerativeModel) -> None:
        self._model = model
        self._identity = model.identity
        self._hooked = model._hooked
        self._adapter = model._adapter
        system = "Be brief." if self._identity.system_prompt else ""
        self._with_pixels = _made_up_inputs(self._identity.frames or 0, system)
        # The plain model cannot be fed a visual token that stands for no frame.
        self._stop_tokens = self._adapter.visual_token_ids

    @cached_property
    def _inputs(self) -> list[ModelInput]:
        """The made-up inputs as the fast paths take them."""
        model = self._model
        if not model.caches_frames:
            return self._with_pixels
        return [replace(each, frames=model.encode(np.asarray(each.frames))) for each in self._with_pixels]

    @cached_property
    def _documented_inputs(self) -> list[Arguments]:
        return [self._adapter.documented_inputs(self._hooked.module, each) for each in self._with_pixels]

    @cached_property
    def _read_alone(self) -> Float[Tensor, "input layer d_model"]:
        return torch.cat([self._read([each]) for each in self._inputs])

    def _read(self, inputs: list[ModelInput]) -> Float[Tensor, "input layer d_model"]:
        return torch.from_numpy(self._model.read(inputs)[str(Site())])

    def _in_batches(self) -> Iterator[tuple[int, list[ModelInput]]]:
        """Yield the inputs at the model's batch size, each part with the index of its first."""
        size = self._model.batch_size
        for start in range(0, len(self._inputs), size):
            yield start, self._inputs[start : start + size]

    def _plain_pass(self, index: int, response: list[int], edit: Edit | None = None) -> PlainPass:
        return plain_pass(self._hooked, self._documented_inputs[index], response, edit)

    def _agree(self, ours: Tensor, expected: Tensor) -> Outcome:
        return agree(ours, expected, self._identity.dtype)

    def _random_addition(self, share: float) -> Edit:
        """Make an edit at the middle layer, whose length is this share of the residual stream's."""
        layer = (self._identity.layers - 1) // 2
        vector = np.random.default_rng(0).standard_normal(self._identity.d_model).astype(np.float32)
        length = share * float(self._read_alone[0, layer].norm())
        return add(HookPoint(layer), vector * np.float32(length / np.linalg.norm(vector)))

    def token(self) -> Outcome:
        tokenizer = self._adapter.tokenizer
        ids = self._adapter.process(self._with_pixels[0])["input_ids"][0].tolist()
        detail = (
            f"{tokenizer.decode(ids[-1:])!r}, the last of {len(ids)}, in {tokenizer.decode(ids[-12:])!r}; "
            f"blocks at {self._hooked.paths.blocks}"
        )
        if ids[:2] == [tokenizer.bos_token_id] * 2:
            return Outcome(False, f"{detail}; the prompt starts twice")
        return Outcome(True, detail)

    def inputs(self) -> Outcome:
        for with_pixels, given, expected in zip(self._with_pixels, self._inputs, self._documented_inputs, strict=True):
            row = self._adapter.row(self._hooked.module, given)
            ours = {**self._adapter.process(with_pixels), "input_ids": row.ids, **row.by_token}
            for name, values in expected.items():
                if name not in ours or not torch.equal(ours[name].flatten(), values.flatten()):
                    counts = f"{len(row.ids)} tokens for {expected['input_ids'].shape[1]}"
                    return Outcome(False, f"{name} differ for {given.prompt.text!r}, with {counts}")
        return Outcome(True, ", ".join(self._documented_inputs[0]))

    def layers(self) -> Outcome:
        ours = self._read_alone
        expected = [self._plain_pass(index, []).residuals[:, 0] for index in range(len(ours))]
        return self._agree(ours, torch.stack(expected))

    def logits(self) -> Outcome:
        ours = self._model.forward(self._inputs[:1], new_tokens=1).next_logits.log_softmax(-1).cpu()
        expected = self._plain_pass(0, []).log_probs
        return self._agree(ours - ours.mean(), expected - expected.mean())

    def batched(self) -> Outcome:
        return self._agree(torch.cat([self._read(part) for _, part in self._in_batches()]), self._read_alone)

    def frames(self) -> Outcome:
        """Pass if each frame changes the inputs, the times do where the family is told them, and tokens are visual."""
        given = self._with_pixels[0]
        pixels = np.asarray(given.frames)
        processed = self._adapter.process(given)

        def changes_inputs(other: ModelInput) -> bool:
            return any(not torch.equal(value, processed[name]) for name, value in self._adapter.process(other).items())

        def with_frame_inverted(frame: int) -> ModelInput:
            changed = pixels.copy()
            changed[frame] = 255 - pixels[frame]
            return replace(given, frames=changed)

        reached = sum(changes_inputs(with_frame_inverted(frame)) for frame in range(len(pixels)))
        other_times = replace(given.prompt, times=self._with_pixels[1].prompt.times)
        is_told = changes_inputs(replace(given, prompt=other_times))
        must_be_told = self._adapter.is_told_times and len(pixels) > 1
        visual_tokens = int(self._adapter.visual_mask(processed["input_ids"][0]).sum())
        passed = reached == len(pixels) and (is_told or not must_be_told) and visual_tokens > 0
        detail = f"{reached} of {len(pixels)} frames; the model is {'told' if is_told else 'not told'} their times"
        return Outcome(passed, f"{detail}; {visual_tokens} visual tokens")

    def steering(self) -> Outcome:
        edit = self._random_addition(0.5)
        seen: list[Tensor] = []

        def note(values: Tensor) -> Tensor:
            seen.append(values[-1].cpu())
            return values

        notes = [Edit(point, note, "last+reply") for point in self._hooked.residuals[: edit.point.layer + 1]]
        run = self._model.forward(self._inputs[:1], [(edit, *notes)], new_tokens=_NEW_TOKENS)
        (tokens,) = run.generate(_GREEDY, self._stop_tokens)
        expected = self._plain_pass(0, tokens[:-1]).residuals[: len(notes)]
        expected[-1] = edit.function(expected[-1])
        return self._agree(rearrange(torch.stack(seen), "(step layer) d -> layer step d", step=len(tokens)), expected)

    def doses(self) -> Outcome:
        edits = [None, self._random_addition(0.5), self._random_addition(-0.5)]
        opening = "I do not know"
        responses = self._model.respond(self._inputs[1], [(edit,) if edit else () for edit in edits], 0, [opening])
        ours = [response.opening_log_probs for response in responses]
        (tokens,) = self._adapter.tokenise_openings([opening])
        expected = [[self._plain_pass(1, tokens, edit).log_probs[range(len(tokens)), tokens].sum()] for edit in edits]
        return self._agree(torch.tensor(ours), torch.tensor(expected))

    def responses(self) -> Outcome:
        """Pass if each generated token is the plain model's choice, or ties with it to within rounding."""
        gaps = []
        for start, part in self._in_batches():
            generated = self._model.forward(part, new_tokens=_NEW_TOKENS).generate(_GREEDY, self._stop_tokens)
            for index, tokens in enumerate(generated, start):
                log_probs = self._plain_pass(index, tokens[:-1]).log_probs
                gaps.append(float((log_probs.max(dim=1).values - log_probs[range(len(tokens)), tokens]).max()))
        passed = max(gaps) <= 10 * tolerance(self._identity.dtype)
        return Outcome(passed, f"a chosen token trails the likeliest by at most {max(gaps):.1e} nats")
