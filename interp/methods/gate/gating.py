"""Putting a gate on a model."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from interp.compute.kinds import require_generative
from interp.core.arguments import public
from interp.core.edits import Edit
from interp.core.errors import InterpError
from interp.core.model import Model
from interp.methods.gate.gate import Gate
from interp.methods.probing.direction import Direction, require_nonzero
from interp.methods.steering.responses import check_steers
from interp.methods.steering.steer import Steer


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SteeringGate(Gate):
    """A gate whose stopped prompts run again under a steer."""

    steer: Steer

    @property
    def edits(self) -> tuple[Edit, ...]:
        return self.steer.edits

    @property
    def fitted_on(self) -> frozenset[str]:
        return self._scene_digests.union(*(direction._scene_digests for direction in self.steer.directions))


@public
def gated(
    model: Model,
    gate: Gate,
    *,
    steer: Direction | Sequence[Direction] | None = None,
    alpha: float | None = None,
    unit: str = "relative",
    tokens: str = "all",
) -> Model:
    """Make a model say "I don't know." wherever the gate stops a prompt, or steer it there.

    The gate reads its layer during the one pass over the prompt, and a stopped prompt generates nothing. With `steer`,
    such a prompt runs again with the direction added, and the model responds in its own words.

    Args:
        model: The model that the gate was fitted on, loaded as it was then.
        gate: From `interp.fit_gate` or `interp.Gate.load`.
        steer: The direction to add above the threshold. Directions of several layers are added at once.
        alpha: The dose, which `steer` needs. `interp.dose_response` shows what each dose does.
        unit: With `relative`, alpha is a share of the direction's residual norm. With `absolute`, it is a length.
        tokens: The tokens that are steered, as in `interp.dose_response`.

    Returns:
        The gated model, to give to `ask`. The model that was given stays as it is.
    """
    require_generative(model)
    gate.require_fits(model.identity)
    if not gate.site.is_language_residual or not (gate.over_tokens or gate.site in model.sites):
        raise InterpError(
            f"the gate reads {gate.site}, which no prompt's pass is gated on; fit it on the language tower"
        )
    if steer is None:
        if (alpha, unit, tokens) != (None, "relative", "all"):
            raise InterpError("alpha, unit and tokens describe a steer, and none is given; pass steer=direction")
        return model.with_(model.edits, gate)
    if alpha is None:
        raise InterpError("a steer needs its dose; pass alpha, chosen with interp.dose_response on other scenes")
    push = Steer(steer, alpha, unit, tokens=tokens)
    for direction in push.directions:
        require_nonzero(direction)
    check_steers(model, [push])
    return model.with_(
        model.edits, SteeringGate(**{each.name: getattr(gate, each.name) for each in fields(Gate)}, steer=push)
    )
