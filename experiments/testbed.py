"""TRoVe and five baselines on models with a planted bias. Run it again to resume."""

from pathlib import Path

import typer

from interp.cli import options
from interp.cli.groups import with_groups
from interp.core.sharing import Share
from validation.testbed.grid import run_share, run_testbed
from validation.testbed.summary import summarise
from validation.testbed.videos import FrameEncoder

# arXiv 2512.01048, over its 101 models: P@10, P@25, P@100 and R-precision.
PUBLISHED = {"TRoVe": (99.1, 99.1, 98.9, 93.2), "SBS only": (76.2, 76.2, 75.9, 78.2)}
DIFFERENCES = """
The paper froze CLIP. This testbed freezes DINOv2-small (--encoder pretrained), or a small encoder that was taught to
find the disc and the red features (--encoder taught). Its discs move slowly, its data sets are small, and its baselines
rank clips of every class. docs/validation.md has the rest."""


def main(
    out: Path = Path("results/testbed"),
    models: int = 101,
    mitigated: int = 101,
    nulls: int = 40,
    seed: int = 0,
    encoder: FrameEncoder = "taught",
    shard: options.Shard = None,
    *,
    sharing: options.Workers,
) -> None:
    with sharing.started():
        if shard:
            return run_share(out, nulls, seed, Share.parse(shard), encoder)
        tables = summarise(run_testbed(out, models, mitigated, nulls, seed, encoder))
    for method, figures in PUBLISHED.items():
        tables["discovery"].loc[f"{method}, as published"] = figures
    for name, table in tables.items():
        table.to_csv(out / f"{name}.csv")
        print(f"\n{name}\n{table.round(1).to_string()}")
    print(DIFFERENCES)


if __name__ == "__main__":
    typer.run(with_groups(main))
