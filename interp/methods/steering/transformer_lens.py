"""Steering in TransformerLens's own terms."""

from collections.abc import Callable
from typing import Any

from interp.core.arguments import public
from interp.core.errors import InterpError
from interp.methods.probing.direction import Direction, require_residual
from interp.methods.steering.steer import Steer
from interp.models.hooks.transformer_lens import edit_hook


@public
def steering_hooks(
    direction: Direction, bridge: Any, alpha: float, *, unit: str = "relative", project: bool = False
) -> list[tuple[str, Callable[..., Any]]]:
    """Make TransformerLens hooks that add alpha·direction to every token, as `dose_response` does.

    Args:
        direction: The direction, which is applied at its own layer.
        bridge: A `TransformerBridge` of the model that the direction came from.
        alpha: The signed size of the dose.
        unit: With `relative`, alpha is a share of the direction's residual norm. With `absolute`, it is a length.
        project: Add nothing, and remove the share alpha of the direction, or of an `Eraser`, around its mean. One
            that was read at the last token is removed from the last position of each pass.

    Returns:
        A list to give the bridge as `fwd_hooks`.
    """
    require_residual(direction)
    if direction.layer > bridge.cfg.n_layers or len(direction.vector) != bridge.cfg.d_model:
        raise InterpError(f"{direction} does not fit {bridge.cfg.model_name}; boot the model that it came from")
    steer = Steer(direction, alpha, unit, project, (project and direction.site.tokens) or "all")
    return [edit_hook(bridge, edit) for edit in steer.edits]
