"""`interp demo`."""

import sys
from typing import Annotated

from typer import Option

from interp.cli import options as o


def demo(
    out: o.Out = None,
    model: o.ModelName = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
    pairs: Annotated[int, Option(min=2, help="The study has six times this many pairs of videos.")] = 8,
    audited: Annotated[str, Option(help="The model that is audited.")] = "microsoft/xclip-base-patch32",
    clips: Annotated[int, Option(min=2, help="Clips in the audit.")] = 12,
    device: o.Device = None,
    cache: o.Cache = None,
) -> None:
    """Show a real model that can tell when it cannot know, answers anyway, and is stopped by a gate. Then audit one.

    Example: interp demo --out results/demo
    """
    from interp.runner.demo import run_demo

    report = run_demo(o.output_folder(out, "demo"), model, pairs, audited, clips, device, cache)
    print(report, flush=True)
    print(f"To look inside the model, open {report.with_name('view.html')}", file=sys.stderr)
