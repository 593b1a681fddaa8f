"""All that the viewer shows of the inside of one prompt, from one pass."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.core.edits import Read
from interp.core.model import ModelInput
from interp.models.generative.attention import attended
from interp.models.generative.model import GenerativeModel
from interp.models.generative.patch_lens import lens

_SAID = 3


def look(
    model: GenerativeModel,
    model_input: ModelInput,
    words: Sequence[str],
    probes: Float[np.ndarray, "layer weight"] | None,
) -> tuple[pd.DataFrame, dict[str, Float[np.ndarray, "..."]], dict[str, list]]:
    """Give the table of tokens, and then arrays and texts by name. `probes` end in their intercepts.

    `attention` is the last token's. `lens`, `top` and `probe` are of each layer at each token that is drawn: the
    patches, the question's and the last. `said` and `chances` are the likeliest tokens at the last.
    """
    hooked = model._hooked
    weights, run = attended(model, model_input, "last", Read(points=tuple(hooked.residuals), tokens="prompt"))
    table = model.token_table(model_input, row=run.rows[0])
    drawn = [*table.index[:-1][table["kind"][:-1].isin(["patch", "question"])], len(table) - 1]
    residuals = [each[drawn] for each in run.activations(0).values()]
    tops, log_probs = zip(*(lens(model, each, words) for each in residuals), strict=True)
    said = [hooked.logits(each[-1:])[0].softmax(0).topk(_SAID) for each in residuals]
    arrays = {
        "attention": weights,
        "drawn": np.array(drawn),
        "lens": np.stack(log_probs),
        "chances": np.array([each.values.tolist() for each in said]),
    }
    if probes is not None:
        arrays["probe"] = np.stack([x.numpy() @ own[:-1] + own[-1] for x, own in zip(residuals, probes, strict=True)])
    texts = {"top": list(tops), "said": [model.token_texts(each.indices.cpu()) for each in said]}
    return table, {name: each.astype(np.float32) for name, each in arrays.items()}, texts
