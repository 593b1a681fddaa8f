"""Conditional steering: a gate's probe decides which prompts are steered."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from interp.core.edits import Edit
from interp.core.identity import ModelIdentity
from interp.core.sites import Site
from interp.methods.gate.gate import Gate
from interp.methods.steering.steer import Steer


@dataclass(frozen=True, eq=False)
class ConditionalSteer:
    """A gate, and the steer for the prompts above its threshold. `core.model.PromptGate` describes each member."""

    gate: Gate
    steer: Steer

    @property
    def layer(self) -> int:
        return self.gate.layer

    @property
    def site(self) -> Site:
        return self.gate.site

    @property
    def threshold(self) -> float:
        return self.gate.threshold

    @property
    def regime(self) -> str:
        return self.gate.regime

    @property
    def key(self) -> tuple[object, ...]:
        return self.gate.key

    @property
    def edits(self) -> tuple[Edit, ...]:
        return self.steer.edits

    def scores(self, features: Float[np.ndarray, "*clips d"]) -> Float[np.ndarray, " clip"]:
        return self.gate.scores(features)

    @property
    def repeats_photos(self) -> bool:
        return self.gate.repeats_photos

    def require_fits(self, model: ModelIdentity) -> None:
        self.gate.require_fits(model)

    @property
    def fitted_on(self) -> frozenset[str]:
        return self.gate.fitted_on.union(*(direction._scene_digests for direction in self.steer.directions))
