"""A model that scores a clip by its cosine with each class's text. torch and the weights load on first use."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from interp.core.classes import Classes
from interp.core.costs import Costs
from interp.core.identity import ModelIdentity
from interp.core.model import ModelInput
from interp.core.sites import Site
from interp.core.steering import Projection
from interp.models.checkpoints import Checkpoint
from interp.models.families import ContrastiveFamily

TEMPLATES = ("{}", "a video of {}.", "a short clip that shows {}.", "footage of {}.")


class ContrastiveModel:
    templates = TEMPLATES

    def __init__(
        self,
        checkpoint: Checkpoint,
        family: ContrastiveFamily,
        identity: ModelIdentity,
        device: str | None,
        batch_size: int,
    ) -> None:
        self.identity, self.batch_size = identity, batch_size
        self.sites = tuple(Site("vision", pooling) for pooling in family.poolings)
        self._checkpoint, self._family, self._device = checkpoint, family, device

    def __repr__(self) -> str:
        return f"ContrastiveModel({self.identity})"

    @cached_property
    def _towers(self) -> Any:
        from transformers import AutoProcessor

        from interp.models import towers
        from interp.models.weights import load_weights

        module = load_weights(self._checkpoint, "AutoModel", self.identity.dtype, self._device)
        kind = towers.CrossFrameTowers if self._family.cross_frame else towers.FrameAveragingTowers
        return kind(module, self._checkpoint.open(AutoProcessor), self._family)

    def read(
        self, inputs: Sequence[ModelInput], classes: Classes | None = None, projection: Projection | None = None
    ) -> dict[str, Float[np.ndarray, "input ..."]]:
        pooled, features = self._towers.see(inputs, projection)
        outputs = {str(site): layers for site, layers in zip(self.sites, pooled, strict=True)}
        outputs |= {"embedding": features[:, 0], "features": features}
        if classes is not None:
            outputs["logits"] = self._towers.logits(features, self._towers.class_texts(classes))
        return {name: values.float().cpu().numpy() for name, values in outputs.items()}

    def costs(self) -> Costs:
        from interp.models.costs import estimate_costs

        return estimate_costs(self._checkpoint, self.identity, self._device)

    def prompt_learner(self, classes: Classes) -> tuple[Any, Any]:
        return self._towers.prompt_learner(classes)
