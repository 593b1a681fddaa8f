"""`interp check`."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

import interp
from interp.cli import options as o
from interp.core.errors import InterpError
from interp.media.dialects import Selection


def check(
    source: Annotated[Path, Argument(metavar="INPUT", help="A manifest, or a folder of class folders.")],
    as_json: Annotated[bool, Option("--json", help="Print the clips and the problems as JSON.")] = False,
    sheet: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the frames that a model is given.")] = None,
    model: Annotated[str | None, Option(help="Draw them after this model's resizing and cropping.")] = None,
    frames: o.FrameCount = None,
    fps: o.Fps = None,
    resolution: o.Resolution = None,
    system_prompt: o.SystemPrompt = False,
    reasoning: o.Reasoning = None,
    *,
    selection: Selection,
) -> None:
    """List every problem in a manifest at once. Exits 2 if a clip is unusable.

    Example: interp check clips/manifest.csv --sheet sheet.png
    """
    from interp.compute.checking import checked
    from interp.compute.inputs import require_template_fits
    from interp.core.frames import DEFAULT_FRAMES

    if sheet and sheet.suffix.lower() != ".png":
        raise InterpError(f"--sheet is {sheet}; name a .png file")
    loaded = None
    if model:
        loaded = interp.load(
            model, frames=frames, fps=fps, resolution=resolution, system_prompt=system_prompt, reasoning=reasoning
        )
        require_template_fits(loaded, "standard", filmed=bool(loaded.identity.frames))
    elif system_prompt or reasoning:
        raise InterpError("--system-prompt and --reasoning are checked against a model's chat template; add --model")
    count = DEFAULT_FRAMES if frames is None else frames
    if loaded and loaded.identity.frames:
        count = loaded.identity.frames
    with TemporaryDirectory() as scratch:  # Every file is decoded afresh, and nothing is left behind.
        try:
            result = checked(source, selection, count, scratch, fps=fps)
        except InterpError as error:
            if as_json:
                print(json.dumps({"clips": [], "problems": [str(error)], "crossing": []}, indent=1))
            raise
        found = {
            "clips": result.table.to_dict("records"),
            "problems": [*result.errors, *result.warnings],
            "crossing": result.crossing.to_dict("records"),
        }
        print(json.dumps(found, indent=1) if as_json else result)
        if sheet and result._usable:
            from interp.report.sheets import write_sheets

            written = write_sheets(sheet, result.clips, count, fps, loaded)
            print(*written, sep="\n", file=sys.stderr if as_json else sys.stdout)
    if result.errors:
        more = " (and more)" if len(result.errors) > 1 else ""
        raise InterpError(f"{source} has unusable clips: {result.errors[0]}{more}")
