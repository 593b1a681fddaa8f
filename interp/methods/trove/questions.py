"""The audit of multiple-choice questions, in which each clip has options of its own in place of classes."""

import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int, Shaped
from scipy.special import logsumexp

from interp.compute.completions import edited_responses
from interp.compute.kinds import require_generative
from interp.compute.record import record
from interp.compute.retimed import lone_frames, without_photos
from interp.compute.workload import EDIT, RECORD, Workload
from interp.core.accepted import accepted_answers
from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError, InterpWarning
from interp.core.files import Cache
from interp.core.identity import require_layer
from interp.core.model import Model
from interp.methods.abstention.rules.choices import picked, read_options
from interp.methods.trove.audit import Audit, AuditSettings, run_audit
from interp.methods.trove.clusters import k_sweep, usable_ks
from interp.methods.trove.evidence import Choices, Evidence
from interp.methods.trove.recording import require_fixed_frames

REGIME = "{question}\nGive only the letter or number of the right option."
OTHER_ANSWERS = "other answers"
_OPENINGS = ("{}", "({}", "Answer: {}")
_FEWEST_OF_A_CLASS = 20
_LEAST_ON_OPTIONS = 0.1
_POOLING = "visual_mean"


def are_questions(clips: ClipSet) -> bool:
    return not any(clip.label for clip in clips) and any(read_options(clip.question)[1] for clip in clips)


class Questions:
    """Clips with their options. Making one raises whatever the audit would, and runs no model."""

    def __init__(
        self, model: Model, clips: ClipSet, settings: AuditSettings, layer: int | None, **unused: object
    ) -> None:
        self._model = require_generative(model, "answer multiple-choice questions")
        for name, value in unused.items():
            if value:
                raise InterpError(f"{name} is for clips with labels, and these are questions; leave it out")
        require_fixed_frames(model)
        self.clips = ClipSet(clip for clip in clips if clip.condition != "void")
        self._settings = settings
        self._layer = layer or 0
        require_layer(self._layer, model.identity)
        self._options = {clip.question: read_options(clip.question)[1] for clip in self.clips}
        self._right = {clip.id: self._right_option(clip) for clip in self.clips}
        self._marks = sorted({option.label for own in self._options.values() for option in own})
        counts = list(map(len, self._options.values()))
        self._width, self._frames = max(counts), model.identity.frames or 1
        settings.check(min(counts))
        usable_ks(settings.clusters or k_sweep(self._width), len(self.clips) * self._frames)

    def _right_option(self, clip: Clip) -> int:
        options, answers = self._options[clip.question], accepted_answers(str(clip.answer))
        right = [options.index(each) for answer in answers if options for each in picked(options, answer).options]
        if clip.video is None or len(set(right)) != 1:
            raise InterpError(
                f"clip {clip.id!r} has {len(options)} options, of which {len(set(right))} are right"
                f"{'' if clip.video else ', and no video'}; an audit of questions needs a video and one right option"
            )
        return right[0]

    def workloads(self) -> list[Workload]:
        """The wrong clips' swapped frames follow from these, and are left to the last run."""

        def work(_: Model, part: ClipSet, cache: Cache, __: object) -> None:
            part = without_photos(part, self._model.identity, cache)
            self._log_probs(part + part.static_repeats(self._frames), cache)
            self._embeddings(part, cache)

        repeats = Workload(EDIT, self.clips.static_repeats(self._frames), REGIME)
        alone = [Workload(RECORD, each, "{question}", work=lambda *_: None) for each in self._alone(self.clips)]
        return [Workload(EDIT, self.clips, REGIME, work=work), repeats, *alone]

    def audit(self, cache: Cache) -> Audit:
        clips = without_photos(self.clips, self._model.identity, cache)
        repeats, right = clips.static_repeats(self._frames), np.array([self._right[clip.id] for clip in clips])
        logits = self._log_probs(clips, cache)
        if (share := np.median(np.exp(logsumexp(logits, axis=1)))) < _LEAST_ON_OPTIONS:
            message = f"only {share:.0%} of the model's responses would start with an option, so the audit says little"
            warnings.warn(f"{message} about how it answers", InterpWarning, stacklevel=1)

        def swapped(
            frames: Int[np.ndarray, " row"], assignment: Int[np.ndarray, " frame"]
        ) -> Float[np.ndarray, "2 row _"]:
            rng, logits = np.random.default_rng(self._settings.seed), np.zeros((2, len(frames), self._width))
            for own, others in zip(logits, partners(repeats.column("scene"), assignment, frames, rng), strict=True):
                shown = [
                    replace(repeats[at], video=repeats[other].video, static_frame=repeats[other].static_frame)
                    for at, other in zip(frames.tolist(), others.tolist(), strict=True)
                ]
                if shown:
                    own[:] = self._log_probs(ClipSet(shown), cache)
            return logits

        texts = np.full(logits.shape, "", object)
        for row, clip in zip(texts, clips, strict=True):
            own = self._options[clip.question]
            row[: len(own)] = [option.text or option.label for option in own]
        answers = texts[np.arange(len(clips)), right].tolist()
        counts = Counter(answers)
        classes = [answer if counts[answer] >= _FEWEST_OF_A_CLASS else OTHER_ANSWERS for answer in answers]
        names, labels = np.unique(classes, return_inverse=True)
        evidence = Evidence(
            class_names=tuple(names.tolist()),
            labels=labels,
            clip_logits=logits,
            frame_embeddings=self._embeddings(clips, cache),
            frame_logits=self._log_probs(repeats, cache),
            frame_clip=np.repeat(np.arange(len(clips)), self._frames),
            scenes=clips.column("scene"),
            choices=Choices(texts.astype(str), right, swapped),
        )
        return run_audit(evidence, self._settings, self._model.identity, None, clips)

    def _log_probs(self, clips: ClipSet, cache: Cache) -> Float[np.ndarray, "clip option"]:
        """The log-probability that the response starts with each option's mark. It is −∞ past a clip's last option."""
        openings = [form.format(mark) for mark in self._marks for form in _OPENINGS]
        unedited = {clip.id: [()] for clip in clips}
        given = edited_responses(
            self._model, clips, unedited, regime=REGIME, max_new_tokens=0, openings=openings, cache=cache
        )
        values = np.full((len(clips), self._width), -np.inf)
        for row, clip, (response,) in zip(values, clips, given, strict=True):
            by_mark = logsumexp(np.reshape(response.opening_log_probs, (len(self._marks), -1)), axis=1)
            own = [self._marks.index(option.label) for option in self._options[clip.question]]
            row[: len(own)] = by_mark[own]
        return values

    def _alone(self, clips: ClipSet) -> list[ClipSet]:
        """Each frame by itself, under one question, so that frames cluster by what they show."""
        return lone_frames(ClipSet(replace(clip, question="What is this?") for clip in clips), self._model.identity)

    def _embeddings(self, clips: ClipSet, cache: Cache) -> Float[np.ndarray, "frame d"]:
        recorded = (
            record(self._model, own, pooling=_POOLING, regime="{question}", cache=cache) for own in self._alone(clips)
        )
        return np.stack([acts[self._layer] for acts in recorded], axis=1).reshape(len(clips) * self._frames, -1)


def partners(
    scenes: Shaped[np.ndarray, " frame"],
    assignment: Int[np.ndarray, " frame"],
    frames: Int[np.ndarray, " row"],
    rng: np.random.Generator,
) -> Int[np.ndarray, "2 row"]:
    """Draw, from other scenes, a frame of each one's cluster and a frame outside it. With none, both are itself."""
    numbers, drawn = np.unique(scenes, return_inverse=True)[1], np.array([frames, frames])
    for row, frame in enumerate(frames):
        inside, elsewhere = assignment == assignment[frame], numbers != numbers[frame]
        pools = np.flatnonzero(elsewhere & inside), np.flatnonzero(elsewhere & ~inside)
        if all(map(len, pools)):
            drawn[:, row] = list(map(rng.choice, pools))
    return drawn
