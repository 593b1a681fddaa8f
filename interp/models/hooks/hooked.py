"""Reading and editing a Hugging Face model at its hook points.

Hooks live only as long as one pass, so an interrupted run leaves nothing on the model.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import reduce
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from accelerate.utils import align_module_device
from jaxtyping import Float
from nnsight import NNsight
from nnsight.intervention.source import STATE
from torch import Tensor
from transformers import PreTrainedModel
from transformers.utils import ModelOutput

from interp.core.edits import Edit, Replay
from interp.core.errors import InterpError
from interp.core.sites import ATTENTION_MASK, HookPoint, Stack
from interp.models.hooks.blocks import BlockPaths
from interp.models.hooks.components import Tap, find_tower
from interp.models.hooks.edits import BatchEdits, head_columns
from interp.models.hooks.tokens import TokenMasks
from interp.models.sources.hardware import device_of
from interp.models.transformers_types import Arguments

Visit = Callable[[HookPoint, Any], Any]
"""Takes what a module gets or gives at a hook point, and returns what the pass goes on with.

That is a tensor, a tuple that starts with one, or for an attention mask the module's `(args, kwargs)`.
"""

Keep = Callable[[HookPoint, Float[Tensor, "_ _ _"]], None]
"""Takes the `[row, token, d]` tensor at a hook point that is read. The model may overwrite it later."""


class StopPassError(Exception):
    """Ends a pass once nothing more is needed of it."""


class Hooked:
    """A module whose hook points can be read and edited. Each back end is a subclass with its own `visit_pass`.

    Layer k is the input of block k. The last layer enters the final norm, or without one leaves the last block.
    """

    def __init__(self, module: PreTrainedModel, paths: BlockPaths) -> None:
        self.module = module
        self.paths = paths
        self.residuals = [HookPoint(layer) for layer in range(len(module.get_submodule(paths.blocks)) + 1)]
        rotaries = [part for part in module.modules() if hasattr(part, "original_inv_freq")]
        self._dynamic_rotaries = [part for part in rotaries if getattr(part, "rope_type", None) == "dynamic"]
        self._taps: dict[HookPoint, Tap] = {}
        self._stacks: dict[bool, Stack] = {}

    def stack(self, vision: bool = False) -> Stack:
        if vision not in self._stacks:
            taps, self._stacks[vision] = find_tower(self.module, self.paths, vision)
            self._taps |= taps
        return self._stacks[vision]

    def run(
        self,
        arguments: Arguments,
        edits: BatchEdits,
        masks: TokenMasks | None = None,
        *,
        read: Collection[HookPoint] = (),
        keep: Keep = lambda point, values: None,
        finish: bool = True,
        rows: int | None = None,
    ) -> ModelOutput:
        """Run one forward pass, with gradients if they are on. A hook point is edited before it is read.

        Args:
            arguments: Those of the module's `forward`.
            edits: The edits of each row.
            masks: Which tokens of this pass are in each token group. None stands for tokens of a reply.
            read: The hook points whose tensors go to `keep`, in the order of the pass.
            keep: What to do with them.
            finish: If false, the pass stops at the last hook point, and its output is empty.
            rows: The number of clips, for a tower that takes frames. Each clip's tokens then make one row. A tower
                that feeds a language model gets one clip.
        """
        for point in (*read, *edits.points):
            self.stack(point.vision).require(point, f"a {type(self.module).__name__}")
        parts: dict[HookPoint, list[HookPoint]] = {point.whole: [] for point in edits.points}
        for point in sorted(set(read)):
            parts.setdefault(point.whole, []).append(point)

        def visit(point: HookPoint, given: Any) -> Any:
            if point.component == ATTENTION_MASK:
                return _with_blocked_attention(point, given[0], given[1], edits, masks)
            first = given[0] if isinstance(given, tuple) else given
            values = _as_rows(point, first, 1 if point.vision else rows)
            heads = self.stack(point.vision).heads
            edited = edits.apply(point, values, masks, heads)
            for part in parts.get(point, ()):
                keep(part, edited[..., head_columns(part, edited.shape[-1], heads)])
            if edited is values:
                return given
            edited = edited.reshape(-1, *first.shape[1:])
            return (edited, *given[1:]) if isinstance(given, tuple) else edited

        for rotary in self._dynamic_rotaries:
            # It keeps the frequencies of the longest prompt that it has seen, until it sees a short one.
            rotary(rotary.inv_freq, rotary.inv_freq.new_zeros(1, 1, dtype=torch.long))
        # A pass with no masks holds only tokens of a reply, for which a vision tower does not run again.
        points = sorted(point for point in parts if masks is not None or not point.vision)
        if not points:
            return self.module(**arguments)
        with suppress(StopPassError):
            return self.visit_pass(arguments, visit, points, finish)
        return ModelOutput()

    def visit_pass(self, arguments: Arguments, visit: Visit, points: list[HookPoint], finish: bool) -> ModelOutput:
        """Run the module, with the tensor at each of `points` replaced by what `visit` makes of it."""
        raise NotImplementedError

    def unembed(self, vector: Float[np.ndarray, " d_model"]) -> Float[Tensor, " vocabulary"]:
        """Give the logits of a residual stream that holds only this vector, less those of an empty one."""
        # At the length of a real residual, so that the norm's epsilon plays no part.
        residuals = torch.tensor(np.stack([vector, 0 * vector]) * len(vector) ** 0.5)
        edits = BatchEdits((Edit(self.residuals[-1], Replay(residuals)),))
        ids = torch.zeros(1, 2, dtype=torch.long, device=device_of(self.module))
        # Through the model itself, since some narrow the stream or scale the logits after the final norm.
        with patch.object(self.module.config.get_text_config(), "final_logit_softcapping", None, create=True):
            of_vector, of_nothing = self.run({"input_ids": ids, "use_cache": False}, edits).logits[0].float().cpu()
        return of_vector - of_nothing

    def logits(self, residuals: Float[Tensor, "token d_model"]) -> Float[Tensor, "token vocabulary"]:
        """Give the logits that a tested video family would, if these were its last layer."""
        assert self.paths.final_norm
        values = residuals[None].to(device_of(self.module), self.module.dtype)
        logits = self.module.get_output_embeddings()(self.module.get_submodule(self.paths.final_norm)(values))[
            0
        ].float()
        cap = getattr(self.module.config.get_text_config(), "final_logit_softcapping", None)
        return cap * torch.tanh(logits / cap) if cap else logits

    def unembedding(self) -> Float[np.ndarray, "vocabulary d_model"]:
        head = self.module.get_output_embeddings()
        with align_module_device(head):  # It may be offloaded.
            return head.weight.detach().cpu().float().numpy()


def _as_rows(point: HookPoint, values: object, rows: int | None) -> Float[Tensor, "row token d"]:
    if isinstance(values, Tensor) and rows:
        return values.reshape(rows, -1, values.shape[-1])
    if not isinstance(values, Tensor) or values.ndim != 3:
        raise InterpError(f"layer {point.layer} of this model is not one [row, token, d] tensor, so it cannot be read")
    return values


def _with_blocked_attention(
    point: HookPoint, args: tuple, kwargs: Arguments, edits: BatchEdits, masks: TokenMasks | None
) -> tuple[tuple, Arguments]:
    """Change an attention module's arguments, so that its mask also hides what the edits block."""
    if "attention_mask" not in kwargs:
        raise InterpError("this model's attention takes no mask by name, so interp cannot knock attention out")
    states = args[0] if args else kwargs["hidden_states"]
    rows, queries = states.shape[:2]
    mask = kwargs["attention_mask"]
    if mask is None:  # transformers leaves a plain causal mask out.
        mask = torch.ones(queries, queries, dtype=torch.bool, device=states.device).tril()
    blocked = edits.blocked(point, masks, rows, queries, mask.shape[-1]).to(mask.device)
    if not blocked.any():  # With a mask where it had none, attention would take another kernel and round otherwise.
        return args, kwargs
    mask = mask & ~blocked if mask.dtype == torch.bool else torch.where(blocked, torch.finfo(mask.dtype).min, mask)
    return args, kwargs | {"attention_mask": mask}


class _NNsightWithoutDevice(NNsight):
    """Leaves inputs where they are. nnsight would move them to the first weight, which may be offloaded."""

    device = None


class Traced(Hooked):
    """The nnsight back end."""

    def __init__(self, module: PreTrainedModel, paths: BlockPaths) -> None:
        super().__init__(module, paths)
        for part in module.modules():
            # Where `forward` was replaced since nnsight last wrapped it, the new one must be wrapped.
            if STATE in vars(part) and getattr(part.forward, "state", None) is not vars(part)[STATE]:
                del vars(part)[STATE]
        self._traced = _NNsightWithoutDevice(module)
        self._envoys: dict[HookPoint, tuple[Any, str]] = {}

    def _envoy(self, point: HookPoint) -> tuple[Any, str]:
        """Give nnsight's stand-in for the module of a hook point, and the attribute that holds its tensor."""
        if point not in self._envoys:
            tap = self._taps[point]
            steps = tap.path.split(".")
            envoy = reduce(
                lambda part, step: part[int(step)] if step.isdigit() else getattr(part, step), steps, self._traced
            )
            self._envoys[point] = envoy, "inputs" if tap.side == "mask" else tap.side
        return self._envoys[point]

    def visit_pass(self, arguments: Arguments, visit: Visit, points: list[HookPoint], finish: bool) -> ModelOutput:
        outputs = []  # nnsight runs the block below apart, and a name that is assigned there would be lost.
        envoys = [self._envoy(point) for point in points]
        with self._traced.trace(**arguments):
            for point, (envoy, side) in zip(points, envoys, strict=True):
                values = getattr(envoy, side)
                edited = visit(point, values)
                if edited is not values:
                    setattr(envoy, side, edited)
            if not finish:  # nnsight's own `stop` leaves a cycle of references, which holds the pass's memory.
                raise StopPassError
            outputs.append(self._traced.output)
        return outputs.pop()
