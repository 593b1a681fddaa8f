"""Recording as a share of the machine's peak, and time and memory at ten times the clips."""

import tempfile
from dataclasses import replace

from harness import matrix_peak, measured
from model_workloads import distinct_videos, smolvlm
from recording_workloads import recorded
from torch.utils.flop_counter import FlopCounterMode

import interp


def record_and_probe(clips: interp.ClipSet) -> None:
    with tempfile.TemporaryDirectory() as cache:
        interp.probe(interp.record(smolvlm(), clips, cache=cache))


def record(clips: interp.ClipSet) -> None:
    with tempfile.TemporaryDirectory() as cache:
        recorded(smolvlm(), clips, ("standard",), cache)


few, model, peak = distinct_videos(4), smolvlm(), matrix_peak()
with FlopCounterMode(display=False) as counter:  # It leaves out attention on a CPU, so the share is a floor.
    record(few)
rate = counter.get_total_flops() / measured(record, few)[1] / 1e9
print(f"recording runs at {rate:.0f} GFLOPS, {rate / peak:.0%} of this machine's {peak:.0f}")
for count in (4, 40):
    rows = enumerate(distinct_videos(count))
    clips = interp.ClipSet(replace(c, condition=("control", "void")[n % 2], scene=str(n // 2)) for n, c in rows)
    _, seconds, memory = measured(record_and_probe, clips)
    print(f"recording and probing {count} clips: {seconds:.0f} s, {memory:.0f} MB")
