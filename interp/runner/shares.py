"""What one job of an array does of a study's workloads."""

from collections.abc import Sequence

import pandas as pd

from interp.compute.completions import completions
from interp.compute.record import Recording
from interp.compute.workload import COMPLETE, RECORD, Workload
from interp.core.clips import ClipSet
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.sharing import Share
from interp.media.scenes import share_of


def fill_share(model: Model, workloads: Sequence[Workload], share: Share, cache: Cache) -> list[pd.DataFrame]:
    """Cache the model's work, and return the tables of responses that are to be judged."""
    tables = []
    for workload in workloads:
        its_model = workload.done_by(model)
        needs_others = workload.needed_by_all and not workload.is_cached(its_model, cache)
        for turn in share.turns() if needs_others else [share]:
            if part := share_of(workload.clips, turn):
                tables.append(_done(its_model, workload, workloads, part, share, cache))
    return [table for table in tables if table is not None]


def _done(
    model: Model, workload: Workload, every: Sequence[Workload], part: ClipSet, share: Share, cache: Cache
) -> pd.DataFrame | None:
    if workload.work is not None:
        return workload.work(model, part, cache, share)
    if workload.step == RECORD:
        Recording(model, part, cache, regime=workload.regime, classes=workload.classes, site=workload.site).fill()
    if workload.step != COMPLETE:
        return None
    alike = (each for each in every if each.step == COMPLETE and each.clips is workload.clips)
    alongside = [each.regime for each in alike if each.decoding == workload.decoding]
    given = completions(model, part, workload.regime, workload.decoding, workload.entropy, cache, alongside)
    columns = {"response": "text", "reasoning": "reasoning", "finish": "finish"}
    return part.table.assign(**{name: [getattr(each, field) for each in given] for name, field in columns.items()})
