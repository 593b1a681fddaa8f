"""Recording beside the machine's peak, the arithmetic that it saves, and time and memory at ten times the clips."""

import tempfile
from collections.abc import Callable
from dataclasses import replace

import torch
from harness import matrix_speeds, measured
from model_workloads import SCRATCH, distinct_videos, plain, smolvlm
from recording_workloads import recorded

import interp
from interp.core.model import Model
from interp.core.regimes import CHAT_REGIMES, prompt_text


def record_and_probe(clips: interp.ClipSet) -> None:
    with tempfile.TemporaryDirectory() as cache:
        interp.probe(interp.record(smolvlm(), clips, cache=cache))


def record(model: Model, clips: interp.ClipSet, regimes: tuple[str, ...] = ("standard",)) -> None:
    with tempfile.TemporaryDirectory() as cache:
        recorded(model, clips, regimes, cache)


def operations(function: Callable[..., object], *arguments: object) -> int:
    """Attention is left out on a CPU, so this is a floor."""
    with torch.profiler.profile(with_flops=True) as profile, torch.no_grad():
        function(*arguments)
    return sum(event.flops for event in profile.key_averages())


def plain_passes(clips: interp.ClipSet) -> None:
    script = plain(4, 256)
    for clip in clips:
        for regime in CHAT_REGIMES:
            script.model(**script.inputs(clip, prompt_text(regime, clip.question)[0]), logits_to_keep=1)


smolvlm()  # Loaded before the clock starts.
for count in (4, 40):
    rows = enumerate(distinct_videos(count))
    clips = interp.ClipSet(replace(c, condition=("control", "void")[n % 2], scene=str(n // 2)) for n, c in rows)
    _, seconds, memory = measured(record_and_probe, clips)
    print(f"recording and probing {count} clips: {seconds:.0f} s, {memory:.0f} MB")

# These come last, because the profiler leaves gigabytes behind.
few, model, speeds = distinct_videos(4), smolvlm(), matrix_speeds()
rate = operations(record, model, few) / measured(record, model, few)[1] / 1e9
for library, speed in speeds.items():
    print(f"recording runs at {rate:.0f} GFLOPS, {rate / speed:.0%} of {library}'s {speed:.0f} on this machine")

crossed = interp.generate_pairs(2, preset="crossed", cache=SCRATCH.name)
theirs, ours = 8 * operations(plain_passes, crossed[::8]), operations(record, smolvlm(4, 256), crossed, CHAT_REGIMES)
print(f"on crossed clips under three regimes, plain passes do {theirs / ours:.1f} times our arithmetic")
