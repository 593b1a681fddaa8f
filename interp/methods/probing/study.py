"""The probe study: layer sweep, transfer, directions and cosines."""

import gc
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from interp.compute.kinds import require_generative, untrained_twin
from interp.compute.record import record
from interp.compute.site_choice import choose_any_site, stack_with
from interp.compute.tables import kept_tables
from interp.compute.workload import COMPLETE, EDIT, RECORD, Workload
from interp.core.activations import Activations
from interp.core.clips import ClipSet, joined_scenes, scene_marks
from interp.core.draws import at_most_scenes
from interp.core.duplicates import merge_notice, merged_scenes
from interp.core.errors import InterpError, InterpWarning
from interp.core.files import Cache
from interp.core.identity import ModelIdentity, choose_layer
from interp.core.labels import file_stems
from interp.core.model import Generates, Model
from interp.core.sharing import Share
from interp.core.sites import Site
from interp.core.wordings import without_ordinary
from interp.media.arrays import read_activations
from interp.methods.abstention.asking import ask
from interp.methods.abstention.judging import judge_responses
from interp.methods.abstention.options import RULES
from interp.methods.abstention.panel import load_panel
from interp.methods.probing.baselines import matching_baselines, probe_and_baselines
from interp.methods.probing.classifiers import BUILT_IN, fitter
from interp.methods.probing.confabulated import confabulated
from interp.methods.probing.direction import Direction
from interp.methods.probing.fitted import probe_directions, probe_scores
from interp.methods.probing.frame_baselines import timeless
from interp.methods.probing.geometry import cosines, layer_cosines, principal_components
from interp.methods.probing.layer_choice import best_layers
from interp.methods.probing.mean_differences import mean_differences
from interp.methods.probing.options import ProbeOptions
from interp.methods.probing.predicted import probed, read_column
from interp.methods.probing.promoted_tokens import token_tables
from interp.methods.probing.rivals import PROBE, compared, rival_scores, rivals_workload
from interp.methods.probing.token_probe import record_words, word_tables
from interp.methods.probing.transfer import probe
from interp.methods.probing.transfer_means import transfer_means
from interp.report.findings import Findings, Saveable
from interp.stats.folds import plan_paths

_MOST_RIVAL_SCENES = 50


@dataclass(frozen=True, eq=False, kw_only=True)
class ProbeFindings(Findings):
    """The probe study's findings, with each dataset's direction at the study's layer.

    Those are mean differences for the condition, and the probes' weights for any other column.
    """

    directions: list[Direction]


def _recorded(
    model: Model, clips: ClipSet, site: Site, options: ProbeOptions, cache: Cache
) -> tuple[Activations, Activations | None, list[Activations]]:
    """Return the model's activations, and if they are asked for its untrained twin's and those without time."""
    recorded = partial(
        record,
        clips=clips,
        pooling=site.pooling,
        component=site.component,
        tower=site.tower,
        regime=options.regime,
        cache=cache,
    )
    untrained = None
    if options.untrained:
        untrained = recorded(untrained_twin(model, options.seed))
        gc.collect()  # So that its weights are gone before the trained ones load.
    without_time = timeless(clips, model.identity, site, options.seed) if options.each_frame else []
    return recorded(model), untrained, [recorded(model, clips=each) for each in without_time]


def _responses_to_voids(model: Model, clips: ClipSet, options: ProbeOptions, cache: Cache) -> pd.DataFrame:
    voids = clips.where(condition="void")
    return ask(model, voids, regimes=[options.regime], max_new_tokens=options.max_new_tokens, cache=cache)


def probe_study(
    model: Model, clips: ClipSet, options: ProbeOptions, cache: Cache, device: str | None = None
) -> Findings:
    """Record the clips and probe them, then add the tables that need the model itself."""
    clips = _to_probe(clips, options)
    site = _checked_site(model, clips, options)
    panel = load_panel(options, cache, device)
    acts, untrained, without_time = _recorded(model, clips, site, options, cache)
    findings = probe_findings(acts, replace(options, judges=panel.names), cache, untrained, without_time)
    directions = [direction for direction in findings.directions if direction.norm]
    if options.tokens and directions:
        findings.tables.update(token_tables(model, directions, cache))
    if options.words:
        words = record_words(model, clips, options.regime, cache)
        keywords = {name: getattr(options, name) for name in ("c", "folds", "leave_out", "draws", "seed")}
        findings.tables.update(kept_tables(acts, [keywords, "words"], partial(word_tables, words, **keywords), cache))
    if _has_rivals(model, options):
        findings.tables["rivals"] = _rivals(model, acts, findings.tables["best_layers"], options, cache)
    if options.confabulated:
        verdicts = judge_responses(_responses_to_voids(model, clips, options, cache), panel)
        try:
            transfer = probe(confabulated(acts, verdicts), **_probe_keywords(options))
        except InterpError as error:  # A model may abstain too often for this, which must not cost the rest.
            warnings.warn(f"there is no confabulated-only matrix: {error}", InterpWarning, stacklevel=2)
        else:
            findings.tables.update(confabulated_transfer=transfer, confabulated_best_layers=best_layers(transfer))
    return replace(findings, retry=bool(panel.poll.failures))


def _to_probe(clips: ClipSet, options: ProbeOptions) -> ClipSet:
    """A probe of the condition leaves out ordinary questions, so they need not be recorded."""
    return without_ordinary(clips) if options.predict in (None, "condition") else clips


def _has_rivals(model: Model, options: ProbeOptions) -> bool:
    return options.rivals and isinstance(model, Generates) and options.predict in (None, "condition")


def _for_rivals(clips: ClipSet, options: ProbeOptions) -> Iterator[ClipSet]:
    """Yield, for each dataset, some of the scenes that take no part in choosing its layer."""
    clips = merged_scenes(clips, scene_marks(clips))
    for path in plan_paths(clips, options.folds, options.seed, options.leave_out):
        if path.source == path.target and len(path.held_out.rows):
            yield at_most_scenes(clips[np.sort(path.held_out.rows)], _MOST_RIVAL_SCENES, options.seed)


def _rivals(model: Model, acts: Activations, best: pd.DataFrame, options: ProbeOptions, cache: Cache) -> pd.DataFrame:
    layers = best.query("selection == 'held_out' and source == target").set_index("target")["layer"]
    keywords = {name: getattr(options, name) for name in ("classifier", "c", "folds", "leave_out", "seed")}
    scenes, tables = joined_scenes(acts.clips, acts._marks), []
    for clips in _for_rivals(acts.clips, options):
        (dataset,) = clips.datasets
        own = probe_scores(acts, layers[dataset], **keywords).query("source == target").set_index("id")
        clips = clips[np.isin(clips.column("id"), own.index)]
        own = own.loc[clips.column("id")]
        others = acts.clips[acts.clips.mask(dataset=dataset) & ~np.isin(scenes, own["scene"])]
        scores = {PROBE: own["score"].to_numpy()} | rival_scores(model, clips, others, options.regime, cache)
        tables.append(compared(clips, scores, options.seed, own["fold"].to_numpy()).assign(dataset=dataset))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def probe_arrays(path: Path, options: ProbeOptions, cache: Cache) -> Findings:
    """Run the study on the activations in a file."""
    return probe_findings(read_activations(path), options, cache)


def probe_findings(
    acts: Activations,
    options: ProbeOptions,
    cache: Cache,
    untrained: Activations | None = None,
    without_time: Sequence[Activations] = (),
) -> ProbeFindings:
    """Compute the part of the study that needs only activations."""
    layer = choose_layer(acts.model, options.layer)
    ids = acts.clips.column("id")
    acts, predicted = probed(acts, options.predict, options.predict_as)
    keywords = _probe_keywords(options)
    if not predicted.is_condition:  # The clips that were left out may have been what decided the kind.
        keywords["predict_as"] = predicted.kind
    kept = np.isin(ids, acts.clips.column("id"))
    if untrained is not None:
        untrained = untrained._subset(kept)
    without_time = [each._subset(kept) for each in without_time]

    def sweeps() -> dict[str, pd.DataFrame]:
        fitting = {name: value for name, value in keywords.items() if name not in ("predict", "predict_as")}
        transfer, baselines = probe_and_baselines(acts, untrained, without_time, predicted, **fitting)
        tables = {
            "transfer": transfer,
            "best_layers": best_layers(transfer),
            "source_layers": best_layers(transfer, selections="source"),
            "transfer_means": transfer_means(transfer),
            "baseline_transfer": baselines,
            "baselines": matching_baselines(transfer, baselines),
        }
        if predicted.is_condition:
            tables.update(cosines=cosines(acts, seed=options.seed), layer_cosines=layer_cosines(acts))
        return tables

    def scores() -> dict[str, pd.DataFrame]:
        return {"probe_scores": probe_scores(acts, layer, **{k: v for k, v in keywords.items() if k != "draws"})}

    untrained_weights = None if untrained is None else untrained.model.weights
    tables = kept_tables(acts, [keywords, untrained_weights, *["each frame"] * bool(without_time)], sweeps, cache)
    tables |= kept_tables(acts, [keywords, "scores", layer], scores, cache)
    settings = asdict(replace(options, layer=layer)) | {"site": str(acts.site), "clips": len(acts.clips)}
    if notice := merge_notice(acts.clips):
        settings["duplicates"] = notice
    if acts._origin is None:
        del settings["regime"]
    directions = probe_directions(acts, layer, predict=options.predict, predict_as=keywords["predict_as"], c=options.c)
    files = _direction_files("probe_directions", directions)
    if predicted.is_condition:
        tables["principal_components"] = principal_components(acts, layer)
        directions = mean_differences(acts, layer)
        files |= _direction_files("directions", directions)
    else:
        settings.update(predict_as=predicted.kind, classes=list(predicted.classes), left_out=len(ids) - len(acts.clips))
    return ProbeFindings(
        study="probe",
        title=f"Probes for {'answerability' if predicted.is_condition else predicted.column}",
        model=acts.model,
        settings=settings,
        tables=tables,
        files=files,
        directions=list(directions.values()),
    )


def workloads(model: Model, clips: ClipSet, options: ProbeOptions) -> list[Workload]:
    """Check the options, and list the passes of the model that the study needs."""
    clips = _to_probe(clips, options)
    site = _checked_site(model, clips, options)
    if options.classifier not in BUILT_IN and options.seed >= 2**32:
        raise InterpError(f"seed is {options.seed}; scikit-learn takes seeds below {2**32}")
    if options.tokens:
        require_generative(model)
    work = [Workload(RECORD, clips, options.regime, site=site)]
    if options.untrained:
        work.append(replace(work[0], untrained_seed=options.seed))
    if options.each_frame:
        work += [replace(work[0], clips=each) for each in timeless(clips, model.identity, site, options.seed)]
    if options.words:

        def read(model: Model, part: ClipSet, cache: Cache, _: Share) -> None:
            record_words(model, part, options.regime, cache)

        work.append(Workload(EDIT, clips, options.regime, work=read))
    if _has_rivals(model, options):
        work += [rivals_workload(own, options.regime) for own in _for_rivals(clips, options)]
    if options.confabulated:
        work.append(Workload(COMPLETE, clips.where(condition="void"), options.regime, tokens=options.max_new_tokens))
    return work


def _checked_site(model: Model, clips: ClipSet, options: ProbeOptions) -> Site:
    site = choose_any_site(model, clips, options.pooling, options.component, tower=options.tower)
    identity = model.identity
    if options.layer is not None and site not in model.sites:
        identity = replace(identity, layers=len(stack_with(model, site.tower, site.component).layers(site.component)))
    _check(identity, clips, options)
    if options.tokens and isinstance(model, Generates) and not site.is_language_residual:
        raise InterpError(f"tokens are promoted only by the language model's residual stream, not by {site}; drop one")
    return site


def _check(model: ModelIdentity, clips: ClipSet, options: ProbeOptions) -> None:
    """Raise what the probes would, before the model runs."""
    choose_layer(model, options.layer)
    with warnings.catch_warnings(action="ignore", category=InterpWarning):  # The probes will give them.
        keep, predicted = read_column(clips, options.predict, options.predict_as)
    fitter(options.classifier, options.c, options.seed, number=not predicted.classes)
    predicted.paths(clips[keep], 2, options.seed, options.leave_out)
    if not options.confabulated and list(options.judges) != [RULES]:
        raise InterpError("judges say which voids were confabulated; set confabulated too, or leave judges out")
    for name in ("confabulated", "words"):
        if getattr(options, name) and not predicted.is_condition:
            raise InterpError(f"{name} is for probes of the condition, not of {options.predict!r}; leave one out")


def _probe_keywords(options: ProbeOptions) -> dict[str, Any]:
    """Return the keywords of `probe` and `probe_baselines`, which are also part of the cached tables' key."""
    names = ("predict", "predict_as", "classifier", "c", "folds", "leave_out", "draws", "seed")
    return {name: getattr(options, name) for name in names}


def _direction_files(folder: str, directions: dict[str, Direction]) -> dict[str, Saveable]:
    stems = file_stems([re.sub(r"[^\w-]+", "_", name)[:80] for name in directions], 0)
    return {f"{folder}/{stem}.safetensors": each for stem, each in zip(stems, directions.values(), strict=True)}
