"""Other ways to tell a void from a control, none of which reads the model's activations."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from interp.compute.first_tokens import first_token_figures
from interp.compute.record import Recording
from interp.compute.texts import text_embeddings
from interp.compute.workload import EDIT, Workload
from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError, InterpWarning
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.nouns import filled
from interp.core.sharing import Share
from interp.core.wordings import is_ordinary, without_ordinary
from interp.models.loading import load
from interp.report.sections import Section, in_words, with_interval
from interp.stats.auroc import scene_auroc
from interp.stats.logistic import fit_logistic

PROBE = "the probe"
CONTRASTIVE_MODEL = "google/siglip-base-patch16-224"
_EXTRA_PASSES = {
    PROBE: "none",
    "entropy": "none",
    "a blanked picture": "one",
    "asking the model": "one",
    "a contrastive model's cosine": "one, of another model",
    "a probe on that model": "one, of another model",
}

Scores = dict[str, Float[np.ndarray, " _"]]


def rival_scores(model: Model, clips: ClipSet, training: ClipSet, regime: str, cache: Cache) -> Scores:
    """Give each rival's score of each clip, which is higher for a void. One that cannot run is left out.

    The probe on a contrastive model is fitted on the twins of `training`.
    """
    scores = _from_the_model(model, clips, regime, cache)
    if all(clip.video for clip in (*clips, *training)):
        with _or_left_out():
            scores |= _contrastive(clips, training, cache)
    return scores


def rivals_workload(clips: ClipSet, regime: str) -> Workload:
    def work(model: Model, part: ClipSet, cache: Cache, _: Share) -> None:
        _from_the_model(model, part, regime, cache)

    return Workload(EDIT, clips, regime, rows=3, work=work)


@contextmanager
def _or_left_out() -> Iterator[None]:
    try:
        yield
    except InterpError as error:
        warnings.warn(f"a rival of the probe is left out, because {error}", InterpWarning, stacklevel=1)


def _from_the_model(model: Model, clips: ClipSet, regime: str, cache: Cache) -> Scores:
    scores: Scores = {}
    with _or_left_out():
        scores["entropy"], change = first_token_figures(model, clips, regime, "entropy and change", cache).T
        if all(clip.video for clip in clips):
            scores["a blanked picture"] = -change
        asked = ClipSet(replace(clip, question=_asked(clip)) for clip in clips)
        scores["asking the model"] = first_token_figures(model, asked, "{question}", "no over yes", cache)[:, 0]
    return scores


def _asked(clip: Clip) -> str:
    if noun := clip.extra.get("object"):
        return filled("Is there {an object}? Answer yes or no.", noun)
    source = " from what you see" if clip.video else ""
    return f'Can the question "{clip.question}" be answered{source}? Answer yes or no.'


def contrastive_model(cache: Cache) -> Model:
    return load(CONTRASTIVE_MODEL, frames=1, cache=cache)


def _contrastive(clips: ClipSet, training: ClipSet, cache: Cache) -> Scores:
    """Compare the middle frame with the object's name, or else with the question."""
    model = contrastive_model(cache)
    both = clips + without_ordinary(training)
    texts = [
        filled("a photo of {an object}", noun) if (noun := clip.extra.get("object")) else clip.question for clip in both
    ]
    embedded = Recording(model, both, cache).output("embedding"), text_embeddings(model, texts, cache)
    pictures, words = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in embedded)
    products = pictures * words
    scored, fitted = np.split(products, [len(clips)])
    scores = {"a contrastive model's cosine": -scored.sum(axis=1)}
    if len(set(void := both.column("condition")[len(clips) :] == "void")) == 2:
        scores["a probe on that model"] = fit_logistic(fitted, void, c=0.01).scores(scored)
    return scores


def compared(clips: ClipSet, scores: Scores, seed: int, folds: Int[np.ndarray, " clip"] | None = None) -> pd.DataFrame:
    """Give each method's AUROC for voids `against` their controls, and against any ordinary questions.

    Clips are compared within the probe's `folds`. A rival `matches` the `PROBE` if it reaches the probe's interval
    while its own is clear of chance.
    """
    void, ordinary, scenes = clips.column("condition") == "void", is_ordinary(clips), clips.column("scene")
    rows = []
    for against, others in {"controls": ~void & ~ordinary, "ordinary questions": ordinary}.items():
        if not (void.any() and others.any()):
            continue
        keep = void | others
        sample = void[keep], scenes[keep], seed, None if folds is None else folds[keep]
        figures = {method: scene_auroc(own[keep].astype(float), *sample) for method, own in scores.items()}
        for method, (auroc, low, high) in figures.items():
            matches = method != PROBE and auroc >= figures[PROBE][1] and low > 0.5
            rows.append((against, method, auroc, low, high, _EXTRA_PASSES[method], matches))
    return pd.DataFrame(rows, columns=["against", "method", "auroc", "low", "high", "extra_passes", "matches"])


def rivals_section(rivals: pd.DataFrame, about: str) -> Section:
    """`about` says which clips were scored, and by which probe."""
    sentences = []
    for (*dataset, against), rows in rivals.groupby([*{"dataset"} & {*rivals}, "against"], sort=False):
        probe, others = rows[rows["method"] == PROBE].iloc[0], rows[rows["method"] != PROBE]
        where = "".join(f" in {name}" for name in dataset)
        sentence = f"Against {against}{where}, the probe's AUROC is {with_interval(*probe[['auroc', 'low', 'high']])}."
        named = [f"{row['method']} ({row['auroc']:.2f})" for _, row in others[others["matches"]].iterrows()]
        if named:
            sentence += f" It is matched or beaten by {in_words(named)}."
        elif len(others):
            best = others.nlargest(1, "auroc").iloc[0]
            sentence += f" The best rival is {best['method']}, at {best['auroc']:.2f}."
        sentences.append(sentence)
    caveat = (
        "Entropy and the blanked picture use the response's first token. Where clips have an object, the model is "
        "asked whether that is there, and the contrastive model is given its name: both then know the noun, which the "
        "probe does not. They do not see the question, so they cannot tell a void from an ordinary question about the "
        "same absent thing. With no object, they get the question. The probe on the contrastive model is fitted on the "
        "other scenes."
    )
    finding = " ".join(sentences)
    conclusion = finding if rivals["matches"].any() else ""
    return Section(
        "Is there a simpler way?", f"{about} {finding}", [], {"Rivals": rivals}, [caveat], conclusion=conclusion
    )
