"""Options that several commands share."""

import tempfile
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from interp.core.errors import InterpError

Manifest = Annotated[Path, Argument(metavar="INPUT", help="A manifest: CSV, TSV or JSON Lines.")]
ModelName = Annotated[str, Option("--model", help="A Hugging Face model id, or a folder.")]
OptionalModelName = Annotated[str | None, Option("--model", help="A model id or folder. Not for an .npz.")]
Out = Annotated[Path | None, Option(help="The output folder.  [default: a new one under ./results]")]
Cache = Annotated[Path | None, Option(help="The cache folder.  [default: INTERP_CACHE, else ./cache]")]
Seed = Annotated[int, Option(min=0, help="Fixes everything that is random.")]
FrameCount = Annotated[int | None, Option("--frames", help="Evenly spaced frames of each clip.  [default: 8]")]
Resolution = Annotated[int | None, Option(help="Pixels a side that the model sees.  [default: the model's own]")]
Device = Annotated[str | None, Option(help="A torch device.  [default: cuda, else mps, else cpu]")]
Dtype = Annotated[str | None, Option(help="float32, bfloat16 or float16.  [default: bfloat16 on CUDA, else float32]")]
BatchSize = Annotated[int, Option(help="Prompts, or frames, in one pass.")]
Regime = Annotated[str, Option(help="standard, guided, json, or a prompt that holds {question}.")]
Pooling = Annotated[str | None, Option(help="last, visual_mean, question_mean, all_mean or class_token.")]
Layer = Annotated[int | None, Option(help="Where directions are taken.  [default: 55% of the depth]")]


def output_folder(out: Path | None, command: str) -> Path:
    """Checked before any slow work, so that a folder that cannot be written costs nothing."""
    folder = out or Path("results") / f"{command}-{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3]
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InterpError(f"cannot write to {folder} ({error.strerror}); choose another --out") from error
    return folder
