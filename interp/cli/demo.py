"""`interp demo`."""

from typing import Annotated

from typer import Option

from interp.cli import options as o


def demo(
    out: o.Out = None,
    model: o.ModelName = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
    pairs: Annotated[int, Option(min=2, help="Pairs in each of the four datasets.")] = 8,
    device: o.Device = None,
    cache: o.Cache = None,
) -> None:
    """Run a small study on a real model, from simulated clips to a report.

    Example: interp demo --out results/demo
    """
    from interp.report.output import write_report
    from interp.studies.demo import demo_limits, run_demo

    folder = o.output_folder(out, "demo")
    studies = run_demo(model, pairs, device, cache)
    settings = {"command": "demo", "pairs": pairs}
    print(write_report(folder, "Does the model know when it cannot know?", studies, settings, demo_limits(pairs)))
