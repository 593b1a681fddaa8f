"""The demo: the studies, at a size that two CPU cores finish in minutes."""

from pathlib import Path

from interp.compute.record import record
from interp.models.loading import load
from interp.studies.findings import Findings
from interp.studies.pairs import generate_pairs
from interp.studies.probing import probe_study
from interp.studies.steering import SteeringPlan, steering_study

_FRAMES, _RESOLUTION = 3, 192
_STEERING = SteeringPlan(sources=["occlusion"], targets=["chaotic"], pairs=4, random_directions=2, max_new_tokens=10)


def run_demo(model_name: str, pairs: int, device: str | None, cache: Path | None) -> list[Findings]:
    model = load(model_name, frames=_FRAMES, resolution=_RESOLUTION, device=device)
    clips = generate_pairs(pairs, size=_RESOLUTION, cache=cache)
    return [probe_study(record(model, clips, cache=cache)), steering_study(model, clips, _STEERING, cache)]


def demo_limits(pairs: int) -> list[str]:
    return [
        "What this run can show: that each step works on real weights, and what a result and its controls look like.",
        f"What it cannot show: whether video models know when they cannot know. It has {pairs} pairs a dataset and "
        f"one small model, which sees {_FRAMES} frames of {_RESOLUTION} pixels, far fewer than it was trained on. "
        "A model of this size seldom abstains in words and often answers the controls wrongly. Do not cite these "
        "numbers.",
    ]
