"""Running a model on labelled clips and on their static repeats."""

import numpy as np
from jaxtyping import Float, Int

from interp.compute.record import Recording
from interp.core.classes import label_numbers
from interp.core.clips import ClipSet
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.sites import Site
from interp.methods.trove.audit import AuditInputs
from interp.methods.trove.evidence import Evidence


class FrameRecording:
    """A model's outputs on clips, and on the static repeat of each of their frames.

    A static repeat is one frame shown for the whole clip. Outputs are computed when they are first read.
    """

    def __init__(self, model: Model, inputs: AuditInputs, cache: Cache) -> None:
        self.inputs = inputs
        self.of_clips = Recording(model, inputs.clips, cache, classes=inputs.classes)
        lengths = [len(request.frame_digests) for request in self.of_clips.requests]
        self.of_repeats = Recording(model, inputs.clips.static_repeats(lengths), cache, classes=inputs.classes)
        self.frame_clip: Int[np.ndarray, " frame"] = np.repeat(np.arange(len(lengths)), lengths)
        self._site = Site(model.sites[0].tower, inputs.pooling)

    def frame_embeddings(self) -> Float[np.ndarray, "frame d"]:
        """Read what is clustered: each static repeat's embedding, or its activations at the chosen layer."""
        if self.inputs.layer is None:
            return self.of_repeats.output("embedding")
        return self.of_repeats.output(str(self._site), self.inputs.layer)


class AuditRecording(FrameRecording):
    """The same for clips that all have labels."""

    def __init__(self, model: Model, inputs: AuditInputs, cache: Cache) -> None:
        require_labelled_videos(inputs.clips)
        self.labels = label_numbers(inputs.clips, inputs.classes)
        super().__init__(model, inputs, cache)

    def evidence(self) -> Evidence:
        return Evidence(
            class_names=self.inputs.classes.names,
            labels=self.labels,
            clip_logits=self.of_clips.output("logits"),
            frame_logits=self.of_repeats.output("logits"),
            frame_embeddings=self.frame_embeddings(),
            frame_clip=self.frame_clip,
            scenes=self.inputs.clips.column("scene"),
        )


def require_labelled_videos(clips: ClipSet) -> None:
    for clip in clips:
        if not clip.label or clip.video is None:
            missing = "video" if clip.label else "label"
            raise InterpError(
                f"clip {clip.id!r} has no {missing}; an audit needs a video and a label, or multiple choice"
            )


def require_fixed_frames(model: Model) -> None:
    if model.identity.fps:
        raise InterpError("an audit takes the same number of frames from every clip; leave fps out")
