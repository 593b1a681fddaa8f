"""Options that several commands share."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import interp
from interp.core.errors import InterpError
from interp.core.files import require_writable

Manifest = Annotated[Path, Argument(metavar="INPUT", help="A table of clips, or a folder.")]
ModelName = Annotated[str, Option("--model", help="A Hugging Face model id, or a folder.")]
Adapter = Annotated[Path | None, Option(metavar="DIR", help="A PEFT adapter to put on the model.")]
Out = Annotated[Path | None, Option(help="The output folder.  [default: a new one under ./results]")]
Cache = Annotated[Path | None, Option(help="The cache folder.  [default: INTERP_CACHE, else ./cache]")]
Seed = Annotated[int, Option(min=0, help="Fixes everything that is random.")]
FrameCount = Annotated[int | None, Option("--frames", help="Evenly spaced frames of each clip.  [default: 8]")]
Fps = Annotated[float | None, Option(help="Frames for each second of a clip. --frames is then the most that it gets.")]
SystemPrompt = Annotated[bool, Option("--system-prompt", help="Give a regime's instructions as a system turn.")]
Reasoning = Annotated[str | None, Option(help="off, on, low, medium or high.  [default: the model's own]")]
Resolution = Annotated[int | None, Option(help="Pixels a side that the model sees.  [default: the model's own]")]
Device = Annotated[
    str | None, Option(help="A torch device, or auto for all GPUs.  [default: cuda, else mps, else cpu]")
]
Dtype = Annotated[str | None, Option(help="float32, bfloat16 or float16.  [default: bfloat16 on CUDA, else float32]")]
BatchSize = Annotated[int, Option(help="Prompts or frames in one pass, or requests in flight.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Do only part I of N, counting from 0, for a job array.")]


@dataclass(frozen=True)
class Loading:
    """How a model is loaded, and where its results are kept."""

    adapter: Adapter = None
    frames: FrameCount = None
    fps: Fps = None
    resolution: Resolution = None
    device: Device = None
    dtype: Dtype = None
    batch_size: BatchSize = 8
    revision: Annotated[str | None, Option(help="A hub model's commit, branch or tag.")] = None
    blocks: Annotated[str | None, Option(help="The path of the model's blocks, where they cannot be found.")] = None
    system_prompt: SystemPrompt = False
    reasoning: Reasoning = None
    cache: Cache = None

    def load(self, name: str) -> Any:
        return interp.load(name, **asdict(self))


@dataclass(frozen=True)
class Workers:
    """Where the work runs."""

    workers: Annotated[int | None, Option(min=1, help="Start this many local Dask workers, one a GPU.")] = None
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Use the workers of this Dask scheduler.")] = None

    def started(self) -> AbstractContextManager[Any]:
        if self.workers and self.scheduler:
            raise InterpError("--workers starts a cluster and --scheduler joins one; give one of them")
        cluster = self.workers or self.scheduler
        return interp.workers(cluster) if cluster else nullcontext()


def own_share(clips: Any, shard: str) -> Any:
    """The clips of one job of an array, or None if it gets none."""
    from interp.media.scenes import share_of

    return share_of(clips, share(shard))


def share(shard: str | None) -> Any:
    """The `Share` that `--shard` names, or the whole."""
    from interp.core.sharing import WHOLE, Share

    return Share.parse(shard) if shard else WHOLE


def shard_done(shard: str) -> None:
    print(f"part {shard} is done; once all are, run the same command without --shard")


def require_common_folder(out: Path | None, shard: str | None) -> None:
    if shard and out is None:
        raise InterpError("the jobs of an array must write to one folder; add --out")


def output_folder(out: Path | None, command: str) -> Path:
    """The folder given, or a new one. That it can be written is checked now, before any slow work."""
    folder = out or Path("results") / f"{command}-{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3]
    require_writable(folder)
    return folder
