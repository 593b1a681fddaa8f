"""Small inputs that the tests make for themselves."""

import av
import numpy as np
import pandas as pd

import interp
from interp.media.video import write_lossless


def noise_video(seed, frames=6, height=24, width=32):
    return np.random.default_rng(seed).integers(0, 256, (frames, height, width, 3), dtype=np.uint8)


def numbered_video(path, rate, first=0, gaps=None):
    """Ninety frames, whose grey level is twice their number. `first` is the first one's place on the file's clock."""
    places = first + (np.arange(90) if gaps is None else np.cumsum(gaps) - gaps[0])
    with av.open(path, "w") as container:
        stream = container.add_stream("libvpx-vp9", rate=rate, width=16, height=16)
        stream.pix_fmt, stream.options = "gbrp", {"lossless": "1", "deadline": "realtime", "g": "30"}
        for number, place in enumerate(places):
            frame = av.VideoFrame.from_ndarray(np.full((16, 16, 3), 2 * number, np.uint8), format="rgb24")
            frame.pts, frame.time_base = int(place), 1 / rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_study(folder, scenes=4):
    """Two datasets that share their controls. A `wall` void whitens the second half of its control."""
    rows = []
    for scene in range(scenes):
        control = noise_video(scene)
        void = control.copy()
        void[3:] = 255
        write_lossless(folder / f"{scene}-control.mp4", control, 2)
        write_lossless(folder / f"{scene}-void.mp4", void, 2)
        question = f"Is it red or blue{', really' * scene}?"
        rows += [
            ("wall", scene, "control", f"{scene}-control.mp4", question, "red"),
            ("wall", scene, "void", f"{scene}-void.mp4", question, ""),
            ("premise", scene, "control", f"{scene}-control.mp4", question, "red"),
            ("premise", scene, "void", f"{scene}-control.mp4", "What did the cat say?", ""),
        ]
    table = pd.DataFrame(rows, columns=["dataset", "pair", "condition", "video", "question", "answer"])
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def planted_arrays(seed=0, scenes=40, d=24, strength=3.0):
    """Layer 0 is constant and layer 1 noise. At layer 2 the voids of `a` and `b` share an axis and `c` has its own."""
    rng = np.random.default_rng(seed)
    dataset = np.repeat(["a", "b", "c"], 2 * scenes)
    condition = np.tile(["control", "void"], 3 * scenes)
    values = rng.standard_normal((3, len(dataset), d)).astype(np.float32)
    values[0] = values[0, 0]
    values[2, (condition == "void") & (dataset != "c"), 0] += strength
    values[2, (condition == "void") & (dataset == "c"), 1] += strength
    return {"activations": values, "condition": condition, "dataset": dataset, "scene": np.arange(len(dataset)) // 2}


def as_activations(folder, arrays):
    np.savez(folder / "acts.npz", **arrays)
    return interp.read_activations(folder / "acts.npz")


def count_calls(monkeypatch, model, method):
    """The length of the first argument of each later call."""
    sizes, original = [], getattr(model, method)
    monkeypatch.setattr(model, method, lambda items, *a, **k: (sizes.append(len(items)), original(items, *a, **k))[1])
    return sizes


def biased_arrays(seed=0, sequences=400, harm=0.8):
    """Four classes and eight kinds of frame. Kind 7 makes `harm` of class 1's sequences be taken for class 3."""
    rng = np.random.default_rng(seed)
    labels = np.arange(sequences) % 4
    frame_sequence = np.repeat(np.arange(sequences), rng.integers(1, 5, sequences))
    kind = rng.integers(0, 8, len(frame_sequence))
    predicted = np.where(rng.random(sequences) < 0.15, rng.integers(0, 4, sequences), labels)
    marked = np.isin(np.arange(sequences), frame_sequence[kind == 7])
    predicted[marked & (labels == 1) & (rng.random(sequences) < harm)] = 3
    return {
        "class_names": np.array(["a", "b", "c", "d"]),
        "labels": labels,
        "sequence_logits": 4 * np.eye(4)[predicted] + rng.uniform(size=(sequences, 4)),
        "frame_embeddings": np.eye(16)[kind] + 0.03 * rng.standard_normal((len(kind), 16)),
        "frame_logits": rng.standard_normal((len(kind), 4)) + 5 * bool(harm) * np.outer(kind == 7, np.eye(4)[3]),
        "frame_sequence": frame_sequence,
    }
