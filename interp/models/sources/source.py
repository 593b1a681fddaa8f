"""The two places that a local model's weights can come from, and how they are loaded."""

from dataclasses import dataclass

from interp.models.sources.checkpoints import Checkpoint
from interp.models.sources.in_memory import InMemory
from interp.models.sources.peft_folders import PeftFolder

Source = Checkpoint | InMemory
"""Both have a `name`, a `config`, and `weights`, which is the text that stands for the weights in cache keys."""


@dataclass(frozen=True)
class LoadOptions:
    """The arguments of `interp.load` that say how a model runs, under the same names. `dtype` has been settled."""

    frames: int | None
    resolution: int | None
    device: str | None
    dtype: str
    batch_size: int
    blocks: str | None
    untrained_seed: int | None
    fps: float | None
    system_prompt: bool
    reasoning: str | None
    adapter: PeftFolder | None
