"""The logit lens: what a layer's residual stream would say if it went straight to the unembedding."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from interp.compute.traces import lens_maps, require_traceable
from interp.core.accepted import accepted_answers
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, require_choice
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.tracing import Lens
from interp.methods.tracing.measures import ANSWER, MARGIN
from interp.methods.tracing.runs import answering_clips, chosen_layers, lone_subjects, run_table
from interp.stats.auroc import plain_auroc
from interp.stats.ratios import scene_mean

_EXTENT = ("frames", "left", "top", "right", "bottom")


@public
def logit_lens(
    model: Model,
    clips: ClipSet,
    *,
    layers: Sequence[int] | None = None,
    measure: Sequence[str] = (ANSWER,),
    regime: str = "standard",
    cache: Cache = None,
) -> pd.DataFrame:
    """Score the reply with each layer's residual stream in place of the last layer's.

    Args:
        model: A local generative model.
        clips: Any clips with questions. A void is measured on the answer of its pair's control.
        layers: The layers to read. By default all.
        measure: `answer`, `margin` or both, as in `interp.patch`.
        regime: `standard`, `guided`, `raw`, or a prompt that holds `{question}`.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        A row for each dataset, condition, measure and layer, with the measure's mean `value`, its bounds `low` and
        `high`, and `n` clips. `top_token` is the first token that the layer most often favours, for a `top_share` of
        them. `auroc` says how well the value ranks the dataset's voids above its controls. `answer_at` is as in
        `interp.patch`.
    """
    require_traceable(model)
    for each in measure:
        require_choice("measure", each, (ANSWER, MARGIN))
    read = chosen_layers(layers, range(model.identity.layers), model.identity.name)
    subjects = lone_subjects(model, clips, measure, regime, cache)
    runs = run_table(model, subjects, [Lens(layer) for layer in read], regime, cache)
    rows = []
    for (dataset, name, at, change), both in runs.groupby(["dataset", "measure", "answer_at", "change"], sort=False):
        known = both[both["condition"] != ""]
        is_void = (known["condition"] == "void").to_numpy()
        auroc = plain_auroc(known["value"].to_numpy(), is_void) if 0 < is_void.sum() < len(known) else np.nan
        for condition, own in both.groupby("condition", sort=False):
            value, low, high = scene_mean(own["value"].to_numpy(), own["scene"].to_numpy(str))
            shares = own["top_token"].value_counts(normalize=True)
            cell = {"dataset": dataset, "condition": condition, "measure": name, "answer_at": at}
            cell["layer"] = read[int(str(change))]
            result = {"value": value, "low": low, "high": high, "n": len(own), "auroc": auroc}
            rows.append(cell | result | {"top_token": shares.index[0], "top_share": shares.iloc[0]})
    return pd.DataFrame(rows).sort_values(
        ["dataset", "measure", "answer_at", "condition"], kind="stable", ignore_index=True
    )


@public
def lens_map(
    model: Model,
    clips: ClipSet,
    *,
    words: Sequence[str] | None = None,
    regime: str = "standard",
    cache: Cache = None,
) -> pd.DataFrame:
    """Apply the logit lens to each patch of each frame, at every layer. It is meant for a few clips.

    Args:
        model: A local video-language model.
        clips: Clips with a video and a question.
        words: What to look for. By default a clip's answer, or for a void that of its pair's control.
        regime: `standard`, `guided`, `raw`, or a prompt that holds `{question}`.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        A row for each clip `id`, `layer`, `word` and patch, which is at a `row` and a `column` of a `frame`. `log_prob`
        is that of the word's first token, in either case, and `top_token` is the patch's likeliest. `left`, `top`,
        `right` and `bottom` are its edges as shares of the frame, and `frames` counts those that were sampled.
    """
    sought = {}
    for clip, answering in zip(clips, answering_clips(clips).values(), strict=True):
        answers = accepted_answers(str(answering.answer)) if answering else ()
        sought[clip.id] = list(dict.fromkeys(word.strip() for word in (answers[:1] if words is None else words)))
        if clip.video is None:
            raise InterpError(f"clip {clip.id!r} has no video, so it has no patches; leave it out")
        if not sought[clip.id] or not all(sought[clip.id]):
            raise InterpError(f"there is no word to look for in clip {clip.id!r}; pass words=, with none empty")
    maps = lens_maps(model, clips, sought, regime, cache)
    table = pd.concat([own.assign(id=clip.id) for clip, own in zip(clips, maps, strict=True)], ignore_index=True)
    return table[["id", "layer", "word", "frame", "row", "column", "log_prob", "top_token", *_EXTENT]]
