"""From clips to cache keys, and to model inputs for the keys that are missing.

What a prompt renders to is remembered in the cache, so that a full hit loads no tokenizer.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from jaxtyping import Float, UInt8

from interp.cache.stores import ArrayStore, RecordStore
from interp.compute.batching import Batcher
from interp.compute.kept_frames import ReadAhead
from interp.compute.keys import model_labels, model_scope, prompt_key, request_key
from interp.compute.samples import Samples
from interp.core.classes import Classes
from interp.core.clips import Clip, ClipSet, scene_marks
from interp.core.digests import array_digest, digest
from interp.core.errors import InterpError
from interp.core.files import Cache, cache_root
from interp.core.frames import Frames, Sample, Video, sampled
from interp.core.identity import ModelIdentity
from interp.core.model import Generates, Model, ModelInput, Prompt
from interp.core.progress import progress
from interp.core.regimes import RAW, instructions, prompt_text
from interp.core.seen import Marks


@dataclass(frozen=True)
class Request:
    """A clip as one model sees it. `key` names its content: frames, times and rendered prompt."""

    clip: Clip
    prompt: Prompt
    frame_digests: tuple[str, ...]
    key: str


def marks_for(model: Model, clips: ClipSet, cache: Cache) -> Marks:
    """The clips' `scene_marks`, of the frames that are sampled for this model."""
    identity = model.identity
    _require_readable(identity, clips)
    samples = Samples(cache_root(cache), identity.frames, identity.fps, for_model=True).of(clips)
    return scene_marks(clips, [_shown(clip, sample) for clip, sample in zip(clips, samples, strict=True)])


def _photo_frames(model: Model, total: int) -> slice:
    """Which sampled frames a model is given, of a video that has `total`. A photo is not repeated without need."""
    if total != 1 or not isinstance(model, Generates) or (model.gate and model.gate.repeats_photos):
        return slice(None)
    return slice(model.photo_frames)


def _shown(clip: Clip, sample: Sample) -> tuple[str, ...]:
    return tuple(sample.digests[position] for position in _positions(clip, len(sample.digests)))


class Inputs:
    """Builds one model's requests and inputs. Unless they are to hold `pixels`, each frame is encoded only once."""

    def __init__(self, model: Model, cache: Cache, pixels: bool = False) -> None:
        self.model = model
        self._root = root = cache_root(cache)
        self.identity = model.identity  # Asked for once, because a model in memory hashes all its weights for it.
        self.samples = Samples(root, self.identity.frames, self.identity.fps, for_model=True)
        self._encodes = model.caches_frames and not pixels
        self.batcher = Batcher(model)
        self._decoded: tuple[Video, np.ndarray, list[str]] | None = None
        self._read_ahead([])
        self._of_frames = model.frames_identity(self.identity)
        self.encoded = ArrayStore(root, "frames", model_scope(self._of_frames), model_labels(self._of_frames))

    def requests(self, clips: ClipSet, regime: str, classes: Classes | None = None) -> list[Request]:
        """A request for each clip. Videos are decoded, and prompts rendered, where the cache has not seen them."""
        prompts = self._prompts(clips, regime, classes)
        self.model.prepare_cache(self._root)
        requests = self._requests(clips, prompts, self.samples.of(clips), render=True)
        return [request for request in requests if request is not None]

    def known_requests(self, clips: ClipSet, regime: str, classes: Classes | None = None) -> list[Request | None]:
        """A request for each clip, with no decoding and no tokenizer. None stands for one that the cache never saw."""
        return self._requests(clips, self._prompts(clips, regime, classes), self.samples.known(clips), render=False)

    def _prompts(self, clips: ClipSet, regime: str, classes: Classes | None) -> list[Prompt]:
        _require_readable(self.identity, clips)
        if not isinstance(self.model, Generates):
            return [Prompt("", (0, 0))] * len(clips)
        return [_prompt(self.identity, clip, regime, classes) for clip in clips]

    def _requests(
        self, clips: ClipSet, prompts: list[Prompt], samples: Sequence[Sample | None], render: bool
    ) -> list[Request | None]:
        samples = [sample and self._given(sample) for sample in samples]
        if isinstance(self.model, Generates):  # Any other is told no times, so they are no part of its keys.
            prompts = [
                replace(prompt, times=sample.times, duration=sample.duration) if sample else prompt
                for prompt, sample in zip(prompts, samples, strict=True)
            ]
        requests: list[Request | None] = []
        for clip, prompt, sample, text in zip(clips, prompts, samples, self._rendered(prompts, render), strict=True):
            if sample is None or text is None:
                requests.append(None)
                continue
            frames = _shown(clip, sample)
            requests.append(Request(clip, prompt, frames, request_key(frames, prompt, text)))
        return requests

    def _given(self, sample: Sample) -> Sample:
        if sample.total != 1:
            return sample
        kept = _photo_frames(self.model, sample.total)
        return replace(sample, digests=sample.digests[kept], times=sample.times[kept])

    def unencoded(self, frame_digests: Iterable[str]) -> set[str]:
        return {name for name in frame_digests if name not in self.encoded}

    def prepare(self, requests: Collection[Request]) -> list[Request]:
        """Encode the frames that the cache lacks, and put the requests in the order that is cheapest to run.

        Those of one video belong together, since they share its decoding, features, keys and values. Otherwise,
        prompts of like length waste the least padding.
        """
        by_length = sorted(requests, key=lambda request: len(request.prompt.text))
        video_order = {video: at for at, video in enumerate(dict.fromkeys(each.clip.video for each in by_length))}

        def rank(request: Request) -> tuple[int, int, int]:
            return len(request.frame_digests), video_order[request.clip.video], request.clip.static_frame or 0

        ordered = sorted(by_length, key=rank)
        if self._encodes:
            missing = self.unencoded(name for request in ordered for name in request.frame_digests)
            self._read_ahead(request for request in ordered if not missing.isdisjoint(request.frame_digests))
            with self.encoded, progress("Encoding frames", len(missing)) as advance:
                for request in ordered:
                    fresh = {name: at for at, name in enumerate(request.frame_digests) if name not in self.encoded}
                    for attempt in self.batcher.attempts(list(fresh.values())):
                        with attempt as positions:
                            self._encode(request, positions)
                    advance(len(fresh))
        else:
            self._read_ahead(ordered)
        return ordered

    def _read_ahead(self, requests: Iterable[Request]) -> None:
        counts = {request.clip.video: self._count(request) for request in requests if request.clip.video is not None}
        self._reader = ReadAhead(counts, self.identity.frames, self.identity.fps)

    def _count(self, request: Request) -> int | None:
        return len(request.frame_digests) if self.identity.fps else self.identity.frames

    def _encode(self, request: Request, positions: Sequence[int]) -> None:
        for at, features in zip(positions, self.model.encode(self._pixels(request)[list(positions)]), strict=True):
            self.require_finite(request, features, "a frame")
            self.encoded.add(request.frame_digests[at], {"features": features})

    def require_finite(self, request: Request, values: Float[np.ndarray, "..."], what: str) -> None:
        if not np.isfinite(values).all():
            raise InterpError(
                f"clip {request.clip.id!r} gives NaN or infinity in {self.identity.name} ({what}, "
                f"{self.identity.dtype}); check the weights, or try float32"
            )

    def build(self, request: Request) -> ModelInput:
        """The input for a request that `prepare` has seen."""
        if not request.frame_digests:
            return ModelInput(request.prompt, None)
        if self._encodes:
            frames = self.encoded.read(request.frame_digests, "features", partial(self.prepare, [request]))
        else:
            frames = self._pixels(request)
        return ModelInput(request.prompt, frames, static=len(set(request.frame_digests)) == 1)

    def _pixels(self, request: Request) -> UInt8[np.ndarray, "frame height width 3"]:
        video = request.clip.video
        assert video is not None
        if self._decoded is None or self._decoded[0] != video:  # A clip's static repeats come one after another.
            pixels = self._reader.sample(video, self._count(request)).pixels
            self._decoded = video, pixels, list(map(array_digest, pixels))
        _, pixels, digests = self._decoded
        positions = _positions(request.clip, len(pixels))[: len(request.frame_digests)]
        if tuple(digests[position] for position in positions) != request.frame_digests:
            raise InterpError(
                f"the frames of clip {request.clip.id!r} are not the ones first read from it; if the file did not "
                "just change, the decoder has: run `interp cache prune --kind samples`"
            )
        return pixels[positions]

    def _rendered(self, prompts: Sequence[Prompt], render: bool) -> Sequence[str | None]:
        """The digest of each prompt's full text. Unless `render`, None where the cache lacks it."""
        model = self.model
        if not isinstance(model, Generates):
            return [""] * len(prompts)
        scope = model_scope(self._of_frames) | {"template": model.template_version}
        # The one family that encodes frames has a template that trims nothing.
        keys = [prompt_key(prompt, may_be_trimmed=not model.caches_frames) for prompt in prompts]
        store = RecordStore(self._root, "prompts", scope, model_labels(self._of_frames))
        with store:
            for key, prompt in zip(keys, prompts, strict=True):
                if render and key not in store:
                    store.add(key, digest(model.render(prompt)))
        stored = [key for key in keys if key in store]
        rendered = dict(zip(stored, store.read(stored), strict=True))
        return [rendered.get(key) for key in keys]


def uncached_input(model: Model, clip: Clip, regime: str) -> ModelInput:
    """A clip's input with its frames as pixels, straight from its video."""
    identity = model.identity
    _require_readable(identity, [clip])
    prompt = Prompt("", (0, 0))
    if isinstance(model, Generates):
        prompt = _prompt(identity, clip, regime, None)
        model.render(prompt)  # Raises for a text that the model must not be given.
    elif clip.video is None:
        raise InterpError(f"clip {clip.id!r} has no video, and {identity.name} takes nothing else; leave it out")
    frames = given_frames(model, clip)
    if frames is None:
        return ModelInput(prompt, None)
    return ModelInput(replace(prompt, times=frames.times, duration=frames.duration), frames.pixels)


def given_frames(model: Model, clip: Clip) -> Frames | None:
    """The frames of a clip that a model is given, straight from its video. Loads nothing of the model."""
    if clip.video is None:
        return None
    frames = sampled(clip.video, model.identity.frames, model.identity.fps)
    kept = _photo_frames(model, frames.total)
    return replace(frames, pixels=frames.pixels[_positions(clip, len(frames.pixels))[kept]], times=frames.times[kept])


def require_template_fits(model: Model, regime: str, filmed: bool) -> None:
    """Raise if the model's system prompt or reasoning cannot be had under this regime. Loads no weights."""
    identity = model.identity
    if isinstance(model, Generates) and (identity.system_prompt or identity.reasoning):
        prompt = _prompt(identity, Clip("any", None, question="?"), regime, None)
        model.render(replace(prompt, times=(0.0, 1.0), duration=2.0) if filmed else prompt)


def _require_readable(identity: ModelIdentity, clips: Iterable[Clip]) -> None:
    filmed = [clip for clip in clips if clip.video]
    if filmed and identity.frames == 0:
        raise InterpError(f"{identity.name} reads text only, and clip {filmed[0].id!r} has a video; leave it out")


def _prompt(identity: ModelIdentity, clip: Clip, regime: str, classes: Classes | None) -> Prompt:
    if classes is not None:
        return Prompt(*prompt_text("{question}", clip.question or classes.question))
    if not clip.question:
        raise InterpError(f"clip {clip.id!r} has no question to put to the model; fill in the 'question' column")
    if identity.system_prompt and (system := instructions(regime)):
        return Prompt(*prompt_text("{question}", clip.question), system=system)
    return Prompt(*prompt_text(regime, clip.question), raw=regime == RAW)


def _positions(clip: Clip, count: int) -> list[int]:
    """Which of a video's sampled frames a clip shows."""
    if clip.static_frame is None:
        return list(range(count))
    if clip.static_frame >= count:
        raise InterpError(
            f"clip {clip.id!r} repeats frame {clip.static_frame}, but the model samples only {count} frames"
        )
    return [clip.static_frame] * count
