"""Jobs on compressed video, with a model that costs nothing, so that reading the videos is what is timed."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from harness import Workload, close

import interp
from interp.core.frames import evenly_spaced

RATE = 30
FRAMES = 8
CLASSES = ["a", "b"]


class Patch:
    """Embeds a video as a few of its pixels, averaged over time."""

    d_model, logit_scale, templates, version = 48, 1.0, ("{}",), "1"

    def embed_videos(self, videos: list[np.ndarray]) -> np.ndarray:
        rows = np.array([video[:, :4, :4].mean(axis=0).ravel() + 1 for video in videos])
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def embed_texts(self, texts: list[str]) -> np.ndarray:
        return np.eye(len(texts), self.d_model)


def write_footage(path: Path, seconds: int, seed: int) -> None:
    """A drifting texture at 480 × 272, as H.264 with B-frames and a keyframe every 250 frames."""
    texture = np.random.default_rng(seed).integers(16, 235, (51, 140), np.uint8).repeat(8, 0).repeat(8, 1)
    with av.open(path, "w") as container:
        options = {"preset": "superfast", "sc_threshold": "0"}
        stream = container.add_stream("libx264", rate=RATE, width=480, height=272, options=options)
        for number in range(seconds * RATE):
            left = abs(3 * number % 1280 - 640)
            planes = np.ascontiguousarray(texture[:, left : left + 480])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())


def decoded_once(path: Path, clips: int, seconds: int) -> np.ndarray:
    """The sampled frames of a file's consecutive clips. Only those are converted to RGB."""
    length = seconds * RATE
    wanted = set(evenly_spaced(np.arange(length) / RATE, FRAMES).tolist())
    with av.open(path) as container:
        frames = enumerate(container.decode(video=0))
        pixels = [frame.to_ndarray(format="rgb24") for number, frame in frames if number % length in wanted]
    return np.reshape(pixels, (clips, FRAMES, *pixels[0].shape))


def windows(count: int = 60, seconds: int = 5) -> Iterator[Workload]:
    with tempfile.TemporaryDirectory() as scratch:
        video, manifest = Path(scratch, "long.mp4"), Path(scratch, "clips.csv")
        write_footage(video, count * seconds, 0)
        rows = [f"{at},{video.name},{at * seconds},{(at + 1) * seconds}" for at in range(count)]
        manifest.write_text("\n".join(["id,video,start,end", *rows]))

        def ours(cache: str) -> np.ndarray:
            model = interp.load(Patch(), frames=FRAMES)
            return interp.record(model, interp.read_manifest(manifest), classes=CLASSES, cache=cache).embedding

        yield Workload(
            f"record {count} windows of one video, against decoding it once",
            0.5,
            ours,
            lambda: Patch().embed_videos(list(decoded_once(video, count, seconds))),
            close(1e-5),
        )


def audit_decoding(count: int = 12, seconds: int = 10) -> Iterator[Workload]:
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, CLASSES[2 * number // count], f"{number:03}.mp4") for number in range(count)]
        for number, path in enumerate(paths):
            path.parent.mkdir(exist_ok=True)
            write_footage(path, seconds, number)

        def ours(cache: str) -> np.ndarray:
            model = interp.load(Patch(), frames=FRAMES)
            clips = interp.read_manifest(scratch)
            audit = interp.find_static_biases(model, clips, clusters=[2], temperature=1.0, cache=cache)
            interp.explain_biases(model, audit, namer=None, cache=cache)
            return interp.record(model, clips, classes=CLASSES, cache=cache).embedding

        yield Workload(
            f"audit {count} MP4 clips, against decoding each once",
            0.5,
            ours,
            lambda: Patch().embed_videos([decoded_once(path, 1, seconds)[0] for path in paths]),
            close(1e-5),
        )
