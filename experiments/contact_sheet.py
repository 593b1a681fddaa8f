"""The pictures of all the scene types in docs/twins.md."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

import interp
from interp.report.frames import frame_rows


def first_videos(clips: interp.ClipSet) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Yield each scene type, with the videos of its first scene."""
    for scene_type in dict.fromkeys(clips.column("scene_type")):
        first_scene = clips.where(scene_type=scene_type)[0].scene
        videos = dict.fromkeys(clip.video for clip in clips.where(scene=first_scene))
        yield scene_type, [video.sample(None).pixels for video in videos]


def draw(name: str, rows: Sequence[tuple[str, list[np.ndarray]]], columns: Sequence[str]) -> None:
    figure = Figure((9, 1.3 * len(rows) + 0.2), layout="constrained")
    ax = frame_rows(rows, ax=figure.add_subplot())
    width = ax.get_xlim()[1] / len(columns)
    ax.set_xticks([width * (place + 0.5) for place in range(len(columns))], columns)
    ax.xaxis.tick_top()
    figure.savefig(f"docs/figures/{name}.png", dpi=110, bbox_inches="tight")


twins = first_videos(interp.generate_pairs(6, decoys=True))
rows = [(name, [*control[[0, 4, 9, -1]], *(video[-1] for video in others)]) for name, (control, *others) in twins]
draw("scenes", rows, ["control 0 s", "0.7 s", "1.5 s", "end", "void, end", "decoy, end"])

crossed = first_videos(interp.generate_pairs(4, preset="crossed"))
rows = [(name, [*a[[0, 11, -1]], *b[[0, 11, -1]]]) for name, (a, b) in crossed]
draw("crossed_scenes", rows, ["a, 0 s", "1.8 s", "end", "b, 0 s", "1.8 s", "end"])

timed = first_videos(interp.generate_pairs(1, preset="time"))
rows = [(name, [*a[[0, 8, 15, -1]], *b[[0, 8, 15, -1]]]) for name, (a, b) in timed]
draw("time_scenes", rows, ["a, 0 s", "1.3 s", "2.5 s", "end", "b, 0 s", "1.3 s", "2.5 s", "end"])
