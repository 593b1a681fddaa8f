"""Records text clips with a stand-in model that logs what it computes. Run as a script, it can kill itself."""

import os
import signal
import sys
import zlib
from pathlib import Path

import numpy as np

import interp
from interp.cache import stores
from interp.core.identity import ModelIdentity
from interp.core.model import Generates
from interp.core.sites import Site


def values(number):
    return np.random.default_rng(zlib.crc32(str(number).encode())).uniform(-1e5, 1e5, (3, 8)).astype(np.float32)


class Counting(Generates):
    identity, sites, batch_size, templates = ModelIdentity("counting", "1", 3, 8), (Site(),), 2, ("{}",)
    template_version = "1"

    def __init__(self, after_batch=lambda computed: None):
        self.computed, self._after_batch = [], after_batch

    def render(self, prompt):
        return prompt.text

    def read(self, inputs, classes=None, projection=None):
        self._after_batch(self.computed)
        numbers = [int(each.prompt.text) for each in inputs]
        self.computed += numbers
        return {str(Site()): np.array([values(number) for number in numbers])}


def record(numbers, cache, model=None):
    """The clips that had to be computed. What comes back is checked."""
    model, clips = model or Counting(), interp.ClipSet(interp.Clip(str(n), question=str(n)) for n in numbers)
    got = np.asarray(interp.record(model, clips, regime="{question}", cache=cache))
    np.testing.assert_array_equal(got, np.stack([values(number) for number in numbers], axis=1))
    return sorted(model.computed)


def kill_during_third_shard(point):
    def trap(owner, name, before):
        original, calls = getattr(owner, name), []

        def call(*arguments):
            calls.append(1)
            if len(calls) == 4:  # The first file holds the prompts.
                before(original, *arguments)
                os.kill(os.getpid(), signal.SIGKILL)
            return original(*arguments)

        setattr(owner, name, call)

    trap(
        *{
            "before writing": (Path, "write_bytes", lambda *_: None),
            "half written": (Path, "write_bytes", lambda write, path, data: write(path, data[: len(data) // 2])),
            "before flushing": (os, "fsync", lambda *_: None),
            "before renaming": (Path, "replace", lambda *_: None),
            "after renaming": (Path, "replace", lambda rename, *paths: rename(*paths)),
        }[point]
    )


if __name__ == "__main__":
    cache, first, last, *point = sys.argv[1:]
    stores.ArrayStore._bytes = lambda *_: stores.SHARD_BYTES // 2
    if point:
        kill_during_third_shard(*point)
    record(range(int(first), int(last)), cache)
