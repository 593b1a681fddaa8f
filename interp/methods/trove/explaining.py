"""`interp.explain_biases`: a name and a verdict for each of an audit's biases."""

import warnings
from collections.abc import Sequence

import pandas as pd

from interp.core.arguments import public
from interp.core.errors import InterpError, InterpWarning, require_at_least
from interp.core.files import Cache
from interp.core.model import Model
from interp.methods.trove.audit import Audit
from interp.methods.trove.naming import name_clusters
from interp.methods.trove.options import DEFAULT_NAMER
from interp.methods.trove.routing import audited_inputs
from interp.methods.trove.verdicts import MOST_LEADS_FOLLOWED, followed_leads, judge_biases
from interp.models.loading import load

_NAME_COLUMNS = ["name", "name_auroc", "name_low", "name_high", "runners_up", "name_note"]


@public
def explain_biases(
    model: Model,
    audit: Audit,
    *,
    namer: str | Model | None = DEFAULT_NAMER,
    phrases: Sequence[str] | None = None,
    captioner: str | Model | None = None,
    trials: int = 32,
    seed: int = 0,
    cache: Cache = None,
) -> pd.DataFrame:
    """Say what each bias's frames show, and whether they cause its errors.

    Args:
        model: The model that was audited.
        audit: From `interp.find_static_biases`.
        namer: A contrastive model that matches phrases with frames, or its name. With None, nothing is named.
        phrases: What a name is chosen from. By default a built-in vocabulary.
        captioner: A generative model, or its name, whose captions of a cluster's frames are added to the phrases.
        trials: How many clips get a significant bias's frames, and how many lose them. Each is run twice.
        seed: Decides which clips and frames are used.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        `audit.biases` with a `name`, which is empty where `name_note` says why, and a `verdict` with its `grounds`. A
        `shortcut` pulls predictions toward one wrong class, a `hard slice` only gathers errors, and a `lead` has too
        little evidence. `pull`, `insertion` and `removal` are how much more often the wrong class is predicted with the
        cluster's frames than with others: shown alone, put into right clips, and left in wrong ones.
    """
    inputs = audited_inputs(model, audit)
    require_at_least("trials", trials, 1)
    require_at_least("seed", seed, 0)
    biases = audit.biases
    names = _names(audit, namer, phrases, captioner, seed, cache)
    verdicts = judge_biases(model, audit, inputs, trials, seed, cache)
    table = biases.join(names.set_index("cluster"), on="cluster").join(verdicts)
    unnamed = "no namer was given" if namer is None else f"only the first {MOST_LEADS_FOLLOWED} leads are named"
    return table.fillna({"name": "", "runners_up": "", "name_note": unnamed})


def _names(
    audit: Audit,
    namer: str | Model | None,
    phrases: Sequence[str] | None,
    captioner: str | Model | None,
    seed: int,
    cache: Cache,
) -> pd.DataFrame:
    biases = audit.biases
    leads = followed_leads(audit)["cluster"]
    clusters = list(dict.fromkeys([*biases["cluster"][biases["significant"]], *leads]))
    note = ""
    if namer is not None and clusters:
        captioning = load(captioner, frames=1, cache=cache) if isinstance(captioner, str) else captioner
        try:
            naming = _loaded_namer(namer, cache) if isinstance(namer, str) else namer
            return name_clusters(audit, clusters, naming, phrases=phrases, captioner=captioning, seed=seed, cache=cache)
        except InterpError as error:
            if namer != DEFAULT_NAMER or phrases is not None or captioner is not None:
                raise
            # Nobody asked for this download, so an audit must not fail for want of it.
            note = f"the namer could not be run: {error}"
            warnings.warn(f"the biases get no names, because {note}", InterpWarning, stacklevel=1)
    table = pd.DataFrame({"cluster": pd.Series(clusters if note else [], dtype=int), "name_note": note})
    return table.reindex(columns=["cluster", *_NAME_COLUMNS]).astype(dict.fromkeys(("name", "runners_up"), object))


def _loaded_namer(name: str, cache: Cache) -> Model:
    """Load a model for one frame, unless it is built for several."""
    try:
        return load(name, frames=1, cache=cache)
    except InterpError:
        return load(name, cache=cache)
