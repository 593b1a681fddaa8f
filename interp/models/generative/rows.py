"""One prompt's tokens, checked against the model's length and marked with their token groups."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool
from torch import Tensor
from transformers import PreTrainedModel

from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.models.generative.adapter import GenerativeAdapter, Row
from interp.models.generative.lengths import length_limits
from interp.models.hooks.tokens import members


@dataclass(frozen=True, eq=False, kw_only=True)
class MarkedRow(Row):
    """A row with the `groups` that each of its tokens is in, and the input that it was made from.

    The `visual` of a row that `has_pixels` is the arguments with which `forward` runs the vision tower itself.
    """

    groups: dict[str, Bool[Tensor, " _"]]
    source: ModelInput
    has_pixels: bool

    def members(self, tokens: str) -> Bool[Tensor, " token"]:
        return members({group: mask[None] for group, mask in self.groups.items()}, tokens, len(self.ids))[0]

    @property
    def next_position(self) -> int:
        if "position_ids" in self.by_token:
            return int(self.by_token["position_ids"][0, -1]) + 1
        return len(self.ids)

    def before(self, stop: int) -> "MarkedRow":
        """Keep the tokens before `stop`, which must hold all the visual tokens or none."""
        return self._part(slice(stop), self.by_token)

    def after(self, start: int) -> "MarkedRow":
        """Keep the tokens from `start` on, with their positions.

        Their types are left out, since a model takes those only to make its own positions and attention mask.
        """
        positions = self.by_token.get("position_ids", torch.arange(len(self.ids)))
        return self._part(slice(start, None), {"position_ids": positions})

    def _part(self, tokens: slice, by_token: dict[str, Tensor]) -> "MarkedRow":
        groups = {group: mask[tokens] for group, mask in self.groups.items()}
        return replace(
            self,
            ids=self.ids[tokens],
            by_token={name: values[..., tokens] for name, values in by_token.items()},
            visual=self.visual if groups["visual"].any() else None,
            groups=groups,
        )


def marked_row(
    adapter: GenerativeAdapter, module: PreTrainedModel, model_input: ModelInput, pixels: bool = False
) -> MarkedRow:
    pixels = pixels and model_input.frames is not None
    row = adapter.pixel_row(module, model_input) if pixels else adapter.row(module, model_input)
    context = length_limits(module).context
    if len(row.ids) > context:
        advice = "shorten it" if model_input.frames is None else "shorten it, or use fewer frames or pixels"
        raise InterpError(
            f"the prompt {model_input.prompt.text[:60]!r} has {len(row.ids)} tokens and the model takes {context:.0f}; "
            f"{advice}"
        )
    groups = _token_groups(adapter, row, model_input)
    return MarkedRow(row.ids, row.by_token, row.visual, groups=groups, source=model_input, has_pixels=pixels)


def _token_groups(adapter: GenerativeAdapter, row: Row, model_input: ModelInput) -> dict[str, Bool[Tensor, " token"]]:
    places = torch.arange(len(row.ids))
    last = places == places[-1]
    visual = torch.from_numpy(adapter.visual_mask(row.ids))
    question = torch.from_numpy(adapter.question_mask(model_input.prompt, len(places)))
    groups = {
        "last": last,
        "visual": visual,
        "question": question,
        "suffix": (places > (places * question).max()) & ~last,
        "prompt": places >= 0,
        "reply": places < 0,
        "all": places >= 0,
    }
    if model_input.prompt.system:
        groups["system"] = torch.from_numpy(adapter.system_mask(model_input.prompt, row.ids))
    steps = adapter.frame_steps(model_input.prompt)
    if steps and adapter.tested:
        # Rounded down, because some families end a video with one more token, which is of no frame.
        tokens_a_step = int(visual.sum()) // (steps[-1] + 1)
        step_of_token = (visual.cumsum(0) - 1) // tokens_a_step
        groups |= {f"frame:{frame}": visual & (step_of_token == step) for frame, step in enumerate(steps)}
    return groups
