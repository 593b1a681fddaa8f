"""`interp.doctor`: a model's inputs and fast paths against plain transformers, on made-up clips."""

import pandas as pd

from interp.core.arguments import public
from interp.core.errors import InterpError
from interp.core.model import Model
from interp.core.progress import tracked
from interp.models.classifiers.checks import contrastive_checks
from interp.models.classifiers.contrastive import ContrastiveModel
from interp.models.generative.checks import generative_checks
from interp.models.generative.model import GenerativeModel


@public
def doctor(model: Model) -> pd.DataFrame:
    """Check a model's inputs and interp's fast paths against plain transformers, on made-up clips.

    Differences are measured against the size of what is compared. They may reach 0.1% in float32 and 5% otherwise.

    Args:
        model: A local transformers model, from `interp.load`. Endpoints and encoders cannot be checked.

    Returns:
        A row for each `check`, with whether it `passed` and a `detail`. The first row gives the token that is read
        by default.
    """
    model = model.with_((), None)  # The plain model has no edits.
    if isinstance(model, GenerativeModel):
        # A model in memory may be checked in a state in which nothing is recorded, as with its adapters off.
        model._drop_stale_state()
        checks = generative_checks(model)
    elif isinstance(model, ContrastiveModel):
        checks = contrastive_checks(model)
    else:
        raise InterpError(f"doctor checks local transformers models, and {model.identity.name} is not one")
    rows = []
    for name, check in tracked(checks.items(), "Checking"):
        try:
            with model.turn():
                rows.append((name, *check()))
        except Exception as error:  # An architecture that nobody has tried can fail in any way.
            rows.append((name, False, f"{type(error).__name__}: {error}"))
    if isinstance(model, GenerativeModel):
        model._drop_stale_state()
    return pd.DataFrame(rows, columns=["check", "passed", "detail"])
