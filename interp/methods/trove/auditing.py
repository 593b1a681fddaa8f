"""`interp.find_static_biases` and `interp.audit_arrays`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from interp.compute.site_choice import choose_site
from interp.core.arguments import public
from interp.core.classes import Classes, label_numbers
from interp.core.clips import ClipSet
from interp.core.digests import file_digest
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.identity import ModelIdentity, require_layer
from interp.core.model import Model
from interp.media.arrays import FILE_WEIGHTS, as_text, given_arrays
from interp.methods.trove.audit import Audit, AuditInputs, AuditSettings, run_audit
from interp.methods.trove.clusters import k_sweep, usable_ks
from interp.methods.trove.evidence import ARRAY_NAMES, checked_evidence
from interp.methods.trove.questions import Questions, are_questions
from interp.methods.trove.recording import AuditRecording, require_fixed_frames, require_labelled_videos
from interp.methods.trove.table_arrays import classes_beside, is_table, read_table, table_arrays


@public
def find_static_biases(
    model: Model,
    clips: ClipSet,
    *,
    classes: Collection[str | int] | None = None,
    templates: Sequence[str] | None = None,
    layer: int | None = None,
    pooling: str | None = None,
    top_k: int = 1,
    temperature: float | None = None,
    clusters: Sequence[int] | None = None,
    prevalence_filter: bool = False,
    seed: int = 0,
    cache: Cache = None,
) -> Audit:
    """Find the static features that cause a model's errors on labelled clips (TRoVe).

    Each frame is shown to the model as a static repeat, and the repeats are clustered. A cluster is a bias for a class
    when the class's clips that touch it are more often wrong (ECS), and its frames alone suggest the wrong class (SBS).
    Tests and intervals take the clips of one scene as one piece of evidence.

    Args:
        model: From `interp.load`.
        clips: Clips that each have a video, and a `label` or else a multiple-choice question with its answer.
        classes: The classes that the model chooses from. By default the labels present.
        templates: Prompts that each have one `{}` for a class name. By default the model's own.
        layer: Cluster frames by this cached layer. By default they are clustered by their embedding.
        pooling: Which tokens of `layer` are read, as in `interp.record`.
        top_k: A clip is correct when its label is among this many of the highest logits.
        temperature: What logits are divided by before the softmax. By default it is fitted on the clips.
        clusters: The numbers of clusters to try, of which the best silhouette wins. By default from twice the number
            of classes to below six times.
        prevalence_filter: Also drop clusters that are in under 15% or over 85% of a class's clips.
        seed: Decides which frames k-means starts from, and the shuffles behind the p-values.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        The audit. Its `summary` and `biases` state what was found.
    """
    settings = AuditSettings(
        top_k=top_k, temperature=temperature, clusters=clusters, prevalence_filter=prevalence_filter, seed=seed
    )
    if are_questions(clips):
        return Questions(model, clips, settings, layer, classes=classes, templates=templates, pooling=pooling).audit(
            cache
        )
    choices = audit_classes(model, clips, classes, templates)
    inputs = checked_inputs(model, clips, choices, settings, layer=layer, pooling=pooling)
    evidence = AuditRecording(model, inputs, cache).evidence()
    return run_audit(evidence, settings, model.identity, inputs)


@public
def audit_arrays(
    arrays: str | Path | Mapping[str, Any] | pd.DataFrame,
    *,
    classes: Collection[str | int] | None = None,
    top_k: int = 1,
    temperature: float | None = None,
    clusters: Sequence[int] | None = None,
    prevalence_filter: bool = False,
    seed: int = 0,
) -> Audit:
    """Audit a model from arrays that were made elsewhere, as `find_static_biases` does from clips.

    Args:
        arrays: An `.npz` file or a mapping. For N clips, F frames and Y classes it holds `class_names [Y]`,
            `labels [N]` (indices), `sequence_logits [N, Y]`, `frame_embeddings [F, d]`, `frame_logits [F, Y]` and
            `frame_sequence [F]` (the index of each frame's clip). The optional `scene [N]` gives one name to clips
            that are not independent, such as windows of one video. Without it, all are taken to be independent.
            It can also be the table of TRoVe's authors, as a DataFrame or a Parquet, Feather or JSON Lines file. That
            has a row for each clip, with `label`, `sequence_probs [Y]`, `image_embs [frame, d]` and
            `image_probs [frame, Y]`, and optionally `filepath` and `scene`.
        classes: For a table, the classes in the order of its probabilities. By default `class_labels` in a JSON file
            with the table's name. Labels that are indices need neither.
        top_k: A clip is correct when its label is among this many of the highest logits.
        temperature: What logits are divided by before the softmax. By default it is fitted on the clips.
        clusters: The numbers of clusters to try, of which the best silhouette wins. By default from twice the number
            of classes to below six times.
        prevalence_filter: Also drop clusters that are in under 15% or over 85% of a class's clips.
        seed: Decides which frames k-means starts from, and the shuffles behind the p-values.

    Returns:
        The audit. It holds no frames, so it cannot be given to `mitigate`, `project_out` or `plots.bias_gallery`.
    """
    name, weights, loaded = _named_arrays(arrays, classes)
    try:
        evidence = checked_evidence(tuple(as_text(loaded["class_names"].ravel())), loaded)
    except InterpError as error:
        raise InterpError(f"{name}: {error}") from None
    identity = ModelIdentity(
        name, weights, layers=1, d_model=evidence.frame_embeddings.shape[1], dtype=str(loaded["frame_logits"].dtype)
    )
    settings = AuditSettings(
        top_k=top_k, temperature=temperature, clusters=clusters, prevalence_filter=prevalence_filter, seed=seed
    )
    audit = run_audit(evidence, settings, identity, inputs=None)
    return replace(audit, sequences=audit.sequences.assign(id=loaded["id"])) if "id" in loaded else audit


def _named_arrays(
    arrays: str | Path | Mapping[str, Any] | pd.DataFrame, classes: Collection[str | int] | None
) -> tuple[str, str, dict[str, np.ndarray]]:
    """Give a name for messages, a text that stands for the model's weights, and the arrays, whatever their form."""
    if isinstance(arrays, pd.DataFrame):
        return "table", "unknown", table_arrays(arrays, classes)
    if isinstance(arrays, Mapping) or not is_table(path := Path(arrays).expanduser()):
        if classes is not None:
            raise InterpError("these arrays hold their own 'class_names'; leave out the classes, which are for a table")
        return given_arrays(arrays, ARRAY_NAMES, optional=["scene"])
    table = read_table(path)
    try:
        loaded = table_arrays(table, classes_beside(path) if classes is None else classes)
    except InterpError as error:
        raise InterpError(f"{path.name}: {error}") from None
    return path.name, FILE_WEIGHTS + file_digest(path), loaded


def audit_classes(
    model: Model, clips: ClipSet, classes: Collection[str | int] | None, templates: Sequence[str] | None
) -> Classes:
    """Fill in the default classes and templates, having checked that the model can be run on the clips."""
    require_labelled_videos(clips)
    choose_site(model, clips, None)  # It refuses an endpoint.
    names = np.unique(clips.column("label")) if classes is None else classes
    return Classes(tuple(map(str, names)), tuple(templates or model.templates))


def checked_inputs(
    model: Model, clips: ClipSet, classes: Classes, settings: AuditSettings, *, layer: int | None, pooling: str | None
) -> AuditInputs:
    """Gather an audit's inputs, and raise whatever the audit would, without running the model."""
    require_fixed_frames(model)
    site = choose_site(model, clips, pooling)
    settings.check(len(classes.names))
    if layer is not None:
        require_layer(layer, model.identity)
    elif pooling is not None:
        raise InterpError("pooling applies to a cached layer; name a layer too, or leave it out")
    if model.identity.frames:
        usable_ks(settings.clusters or k_sweep(len(classes.names)), len(clips) * model.identity.frames)
    label_numbers(clips, classes)
    return AuditInputs(clips, classes, layer, site.pooling)
