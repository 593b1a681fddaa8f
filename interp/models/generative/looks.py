"""All that the viewer shows of the inside of one prompt, from one pass."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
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
    residuals = torch.stack([each[drawn] for each in run.activations(0).values()])
    tops, log_probs = lens(model, residuals.flatten(0, 1), words)
    chances, said = (each.cpu() for each in hooked.logits(residuals[:, -1]).softmax(1).topk(_SAID))
    arrays = {
        "attention": weights,
        "drawn": np.array(drawn),
        "lens": log_probs.reshape(len(residuals), len(drawn), len(words)),
        "chances": chances.numpy(),
    }
    if probes is not None:
        arrays["probe"] = np.einsum("ltd,ld->lt", residuals.numpy(), probes[:, :-1]) + probes[:, -1:]
    texts = {"top": np.reshape(tops, (len(residuals), -1)).tolist(), "said": list(map(model.token_texts, said))}
    return table, {name: each.astype(np.float32) for name, each in arrays.items()}, texts
