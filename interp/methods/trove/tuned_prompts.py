"""Class prompts that were tuned for an audit's clusters, and their file format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.core.classes import Classes
from interp.core.digests import digest
from interp.core.identity import ModelIdentity
from interp.core.names import composed
from interp.core.saved import load_fitted, save_fitted
from interp.core.seen import Marks
from interp.media.images import ImageFrames
from interp.media.video import VideoFile
from interp.methods.probing.direction import stored_model
from interp.methods.trove.recording import FrameRecording

FORMAT_VERSION = 1
_KIND = "tuned prompts"


@dataclass(frozen=True, eq=False)
class ClusterPrompts:
    """The `[class, token, d]` context of one cluster's prompts, tuned on so many `clips` of so many `classes`."""

    cluster: int
    harmed: tuple[str, ...]
    clips: int
    classes: int
    balance: float
    context: Float[np.ndarray, "..."]


@dataclass(frozen=True, eq=False)
class TunedPrompts:
    """A set of class prompts for each of some clusters of frames, with all that is needed to route a clip to one.

    `interp.tune_prompts` makes them, and `interp.apply_prompts` and `interp.score_prompts` use them.

    Attributes:
        model: The identity of the model that they were tuned for.
        classes: The names of the classes.
        templates: The default prompts, which a clip in none of the clusters keeps.
        top_k: A clip is correct when its label is among this many of the highest logits.
    """

    model: ModelIdentity
    classes: tuple[str, ...]
    templates: tuple[str, ...]
    top_k: int
    _sets: tuple[ClusterPrompts, ...]  # In the order of their biases in the audit.
    _centroids: Float[np.ndarray, "cluster d"]  # Of every cluster, also those without prompts.
    _layer: int | None
    _pooling: str
    _marks: frozenset[str]  # Of every audited clip, since they all chose the clusters.

    def __repr__(self) -> str:
        return f"TunedPrompts({self.model.name}, clusters {[each.cluster for each in self._sets]})"

    @property
    def table(self) -> pd.DataFrame:
        """A row for each `cluster`: its `harmed` classes, the `clips` and `classes` tuned on, and the `balance`."""
        rows = [(each.cluster, ", ".join(each.harmed), each.clips, each.classes, each.balance) for each in self._sets]
        return pd.DataFrame(rows, columns=["cluster", "harmed", "clips", "classes", "balance"])

    @property
    def _choices(self) -> Classes:
        return Classes(self.classes, self.templates)

    def save(self, path: str | Path) -> None:
        """Write the prompts as a safetensors file.

        Args:
            path: The file to write. One that exists is replaced.
        """
        # These keys are the file format. They stay as they are when a field is renamed.
        sets = [
            {
                "cluster": each.cluster,
                "harmed": list(each.harmed),
                "clips": each.clips,
                "classes": each.classes,
                "balance": each.balance,
            }
            for each in self._sets
        ]
        stored = {
            "model": self.model.as_json(),
            "classes": list(self.classes),
            "templates": list(self.templates),
            "top_k": self.top_k,
            "sets": sets,
            "layer": self._layer,
            "pooling": self._pooling,
            "marks": sorted(self._marks),
        }
        arrays = {"centroids": self._centroids, "contexts": np.stack([each.context for each in self._sets])}
        save_fitted(path, _KIND, FORMAT_VERSION, stored, arrays)

    @classmethod
    def load(cls, path: str | Path) -> "TunedPrompts":
        """Read prompts back. A damaged file, or one of a newer format, is an `InterpError`.

        Args:
            path: A file that `TunedPrompts.save` or `interp trove --mitigate` wrote.
        """

        def build(**stored: Any) -> TunedPrompts:
            sets = tuple(
                ClusterPrompts(
                    each["cluster"], tuple(each["harmed"]), each["clips"], each["classes"], each["balance"], context
                )
                for each, context in zip(stored["sets"], stored["contexts"], strict=True)
            )
            return cls(
                model=stored_model(stored["model"]),
                classes=tuple(stored["classes"]),
                templates=tuple(stored["templates"]),
                top_k=stored["top_k"],
                _sets=sets,
                _centroids=stored["centroids"],
                _layer=stored["layer"],
                _pooling=stored["pooling"],
                _marks=frozenset(stored["marks"]),
            )

        return load_fitted(path, _KIND, FORMAT_VERSION, build)


def clip_marks(recording: FrameRecording) -> Marks:
    """Digest each clip's frames, footage and scene, so that it is known again. How is part of the file format.

    A label is no question, so these are stricter than `scene_marks`: footage or a scene's name is enough alone.
    """
    requests = recording.of_clips.requests
    frames = {request.clip.id: digest(list(request.frame_digests)) for request in requests}
    files = {video for request in requests if isinstance(video := request.clip.video, VideoFile | ImageFrames)}
    contents: dict[object, str] = {video: video.content() for video in files}
    footage = {request.clip.id: contents.get(request.clip.video, frames[request.clip.id]) for request in requests}
    marks = []
    for clip in recording.inputs.clips:
        # A scene named after a clip of the same footage says no more, and two manifests may both have a "row-1".
        scene = "" if footage.get(clip.scene) == footage[clip.id] else composed(clip.scene)
        facts = {"frames": frames[clip.id], "footage": footage[clip.id], "scene": scene}
        marks.append([fact and digest([kind, fact])[:16] for kind, fact in facts.items()])
    return np.array(marks, str)
