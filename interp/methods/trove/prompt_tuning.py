"""`interp.tune_prompts`."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from interp.core.arguments import public
from interp.core.errors import InterpError, require_at_least
from interp.core.files import Cache
from interp.core.model import Classifier, Model
from interp.core.seen import remembered
from interp.methods.trove.audit import Audit
from interp.methods.trove.evidence import top_k_correct
from interp.methods.trove.pull import touching
from interp.methods.trove.recording import AuditRecording
from interp.methods.trove.routing import audited_inputs, chosen_biases
from interp.methods.trove.tuned_prompts import ClusterPrompts, TunedPrompts, clip_marks

_BALANCES = (1.0, 0.875, 0.75, 0.625, 0.5, 0.25, 0.0)


@public
def tune_prompts(
    model: Model,
    audit: Audit,
    biases: Sequence[int],
    *,
    steps: int = 300,
    balance: float | None = None,
    seed: int = 0,
    cache: Cache = None,
) -> TunedPrompts:
    """Tune one set of class prompts (CoOp) for each cluster of some biases, on the audited clips that touch it.

    Args:
        model: The contrastive model that was audited.
        audit: From `interp.find_static_biases`.
        biases: Row numbers of `audit.biases`, in any order. Rows of one cluster share its prompts.
        steps: The number of optimiser steps in each tuning.
        balance: From 0, where every clip weighs the same in the loss, to 1, where every class does. By default each
            cluster gets the highest at which its clips are no less accurate than with the default prompts.
        seed: Decides the batches in tuning.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        The prompts, to save, or for `interp.apply_prompts` and `interp.score_prompts`.
    """
    check_tuning(model, steps, balance)
    chosen_biases(audit, biases)
    audited = AuditRecording(model, audited_inputs(model, audit), cache)
    return Tuner(model, audit, audited, steps=steps, balance=balance, seed=seed).tune_each_cluster(biases)


def check_tuning(model: Model, steps: int, balance: float | None) -> None:
    """Raise unless this model's prompts can be tuned so. Loads no weights."""
    require_at_least("steps", steps, 1)
    if balance is not None and not 0 <= balance <= 1:
        raise InterpError(f"balance is {balance}; it must be from 0 to 1")
    if not isinstance(model, Classifier):
        raise InterpError(f"{model.identity.name} has no class prompts to tune; use a contrastive model")


class Tuner:
    """Tunes the context of a model's class prompts on the clips of its audit."""

    def __init__(
        self, model: Model, audit: Audit, audited: AuditRecording, *, steps: int, balance: float | None, seed: int
    ) -> None:
        assert isinstance(model, Classifier)
        self._learner = model.prompt_learner(audited.inputs.classes)
        self._audit = audit
        self._audited = audited
        self._features = audited.of_clips.output("features")
        self._steps = steps
        self._balances = _BALANCES if balance is None else (float(balance),)
        self._seed = seed

    def tune(self, clips: Bool[np.ndarray, " audited"]) -> tuple[Float[np.ndarray, "..."], float]:
        """Return the context that these clips give, and the balance that it was tuned at."""
        from interp.models.classifiers.tuning import tune_context

        features = self._features[clips]
        labels = self._audited.labels[clips]
        right_before = self._audit.sequences["correct"][clips].sum()
        for balance in self._balances:
            context = tune_context(self._learner, features, labels, self._steps, self._seed, balance)
            if top_k_correct(self.logits(context, features), labels, self._audit._settings.top_k).sum() >= right_before:
                break
        return context, balance

    def tune_on_everything(self) -> tuple[Float[np.ndarray, "..."], float]:
        return self.tune(np.ones(len(self._features), bool))

    def tune_each_cluster(self, biases: Sequence[int]) -> TunedPrompts:
        audit = self._audit
        inputs = self._audited.inputs
        chosen = chosen_biases(audit, sorted(set(biases)))
        sets = []
        for cluster in chosen["cluster"].unique().tolist():
            own = touching(audit, [cluster])
            context, balance = self.tune(own)
            harmed = tuple(map(str, chosen.loc[chosen["cluster"] == cluster, "label"]))
            classes = len(set(self._audited.labels[own]))
            sets.append(ClusterPrompts(cluster, harmed, int(own.sum()), classes, balance, context))
        return TunedPrompts(
            model=audit.model,
            classes=inputs.classes.names,
            templates=inputs.classes.templates,
            top_k=audit._settings.top_k,
            _sets=tuple(sets),
            _centroids=audit._clustering.centroids,
            _layer=inputs.layer,
            _pooling=inputs.pooling,
            _marks=remembered(clip_marks(self._audited)),
        )

    def logits(
        self, context: Float[np.ndarray, "..."], features: Float[np.ndarray, "clip token d"]
    ) -> Float[np.ndarray, "clip label"]:
        from interp.models.classifiers.tuning import context_logits

        return context_logits(self._learner, context, features)
