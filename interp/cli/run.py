"""`interp run`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from interp.cli import options as o
from interp.core.errors import InterpError


def run(
    study: Annotated[Path, Argument(metavar="STUDY.toml", help="A study file.")],
    out: Annotated[Path | None, Option(help="The output folder.  [default: ./results/ and the file's name]")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what is cached and what the rest would cost.")] = False,
    cache: o.Cache = None,
    shard: o.Shard = None,
    *,
    sharing: o.Workers,
) -> None:
    """Run a study file's jobs over models, layers, poolings, regimes and seeds. Run it again to resume.

    Example: interp run experiments/studies/crossed.toml --dry-run
    """
    from interp.runner.estimates import describe_work
    from interp.runner.jobs import fill_shares, run_unfinished
    from interp.runner.readiness import require_runnable
    from interp.runner.report import write_sweep
    from interp.runner.study_file import read_study
    from interp.runner.sweep import plan_jobs, planned_clips, study_clips

    if shard and dry_run:
        raise InterpError("--dry-run describes the whole study, not one part of it; leave out --shard")
    share = o.share(shard)
    described = read_study(study)
    folder = o.output_folder(out or Path("results") / study.stem, "run")
    # Planned first with no video decoded or simulated, so that a mistake shows at once.
    jobs = plan_jobs(described, planned_clips(described, cache), cache)
    require_runnable(jobs, folder, cache, on_this_machine=not sharing.scheduler)
    if dry_run:
        return print(describe_work(jobs, folder, cache))
    with sharing.started():
        clips, record = study_clips(described, cache, share)
        settings = {"command": "run", "input": str(study)} | record
        jobs = plan_jobs(described, clips, cache)
        if shard:
            fill_shares(jobs, folder, cache, share)
            return o.shard_done(shard)
        run_unfinished(jobs, folder, cache, settings)
    print(write_sweep(jobs, folder, study.stem, settings))
