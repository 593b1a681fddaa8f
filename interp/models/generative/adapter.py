"""The base of every generative family's adapter: from a prompt to token ids, which is all that text needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Bool, UInt8

from interp.core.errors import InterpError
from interp.core.model import ModelInput, Prompt
from interp.models.adapter import FamilyAdapter
from interp.models.generative import layout
from interp.models.generative.prompter import Prompter
from interp.models.hooks.blocks import BlockPaths, find_language_blocks
from interp.models.transformers_types import Arguments, Config, Processor

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel

AS_TENSORS = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}


@dataclass(frozen=True, eq=False)
class Row:
    """One prompt as tensors.

    `by_token` has the other arguments whose last axis is the tokens. `visual` has what carries the frames, if any.
    """

    ids: "Tensor"
    by_token: "dict[str, Tensor]" = field(default_factory=dict)
    visual: Arguments | None = None


class GenerativeAdapter(FamilyAdapter, Prompter):
    """The class states the facts of a family. An instance holds one model's processor, and builds its inputs."""

    auto_class: ClassVar[str] = "AutoModelForCausalLM"
    auto_processor_class: ClassVar[str] = "AutoTokenizer"
    sees_video: ClassVar[bool] = False
    fewest_frames: ClassVar[int] = 1

    is_told_times: ClassVar[bool] = False
    """Whether the frames' times must reach the model, which `doctor` then checks."""

    caches_frames: ClassVar[bool] = False
    """Whether the adapter can `encode` each frame alone, into features that are small enough for the cache to keep."""

    tested: ClassVar[bool] = True
    """Only a tested family's prompts are batched, and only its videos' features are kept for the next prompt."""

    blocks_path: ClassVar[str | None] = None
    """Where the language model's blocks are, for a family in which they cannot be found."""

    attends_ahead: ClassVar[bool] = False
    """Whether a frame's tokens also attend to later ones, under a mask that the model makes from the whole prompt."""

    is_recurrent: ClassVar[bool] = False
    """Whether some blocks sum all earlier tokens up in one state, as linear attention does, and keep no keys for each.

    A cache of such states can be `forked` where a pass ended, and its rows can be chosen. It cannot be cut back to an
    earlier token, and no mask hides a token from it: neither padding nor another branch of a tree.
    """

    embeds_for_each_block: ClassVar[bool] = False
    """Whether every block gets an input of its own, which is made from the embeddings of the tokens and frames."""

    sums_parts: ClassVar[bool] = True
    """Whether a block's output is its input plus its `attention` and its `mlp`, which is then checked."""

    visual_token_ids: tuple[int, ...] = ()
    frames_a_step: int = 1
    crops_centre: bool = False

    def __init__(self, processor: Processor, config: Config, resolution: int | None) -> None:
        Prompter.__init__(self, processor, config)
        self.resolution = resolution

    @classmethod
    def vouches_for(cls, config: Config) -> bool:
        """Whether tests hold this architecture equal to plain transformers. A family's relatives are not trusted."""
        return config.get("model_type") in cls.model_types

    @property
    def shares_prefixes(self) -> bool:
        """Whether prompts may run on the keys and values of an earlier one."""
        return self.vouches_for(self.config) and not self.is_recurrent

    @classmethod
    def for_processor(cls, processor: Processor) -> "type[GenerativeAdapter]":
        """Choose the class that builds the inputs, once the processor is loaded."""
        return cls

    @classmethod
    def choose_frames(cls, name: str, wanted: int | None) -> int:
        """Check the number of frames that is asked for, or give the default."""
        return 0

    @classmethod
    def choose_resolution(cls, config: Config, wanted: int | None) -> int | None:
        """Check the resolution that is asked for, or give the default. None leaves the size to the processor."""
        return None

    @classmethod
    def find_blocks(cls, module: "PreTrainedModel", count: int, named: str | None) -> BlockPaths:
        """Find the language model's `count` blocks. `named` is the user's own path to them."""
        return find_language_blocks(module, count, cls.blocks_path if named is None else named)

    @classmethod
    def shared_blocks(cls, config: Config, count: int) -> range:
        """Give those of the `count` blocks that make no keys and values, and attend with those of blocks below."""
        text_config = config.get("text_config") or config
        return range(count - (text_config.get("num_kv_shared_layers") or 0), count)

    @classmethod
    def count_streams(cls, config: Config) -> int:
        """Count the residual streams that lie side by side in a layer."""
        return 1

    @classmethod
    def count_unbranched_blocks(cls, module: "PreTrainedModel") -> int:
        """Count the first blocks, which must have as many rows as the input.

        They are those after which the model adds more visual features, by a mask that has the input's rows.
        """
        vision_config = getattr(module.config, "vision_config", None)
        return len(getattr(vision_config, "deepstack_visual_indexes", ()))

    @classmethod
    def starting_blocks(cls, module: "PreTrainedModel", count: int) -> range:
        """Give those of the `count` blocks at which a pass can start from the residual stream.

        Below them the model has yet to add some visual features. Above, a block would lack the keys that it borrows.
        """
        modes = getattr(module.config.get_text_config(), "kv_sharing_modes", None) or ()
        late_features = GenerativeAdapter.count_unbranched_blocks(module)
        return range(late_features, modes.index("store") + 1 if "reuse" in modes else count)

    def process(self, model_input: ModelInput) -> Arguments:
        """Make the arguments of `forward` for one prompt and its pixels, just as transformers makes them."""
        text = self.render(model_input.prompt)[0]
        adds_special = self._adds_special_tokens(model_input.prompt, text)
        return {"input_ids": self.tokenizer(text, add_special_tokens=adds_special, return_tensors="pt")["input_ids"]}

    def plain_arguments(self, module: "PreTrainedModel", model_input: ModelInput) -> Arguments:
        """Add to `process` whatever `row` works out by itself. The module need have no weights."""
        return self.process(model_input)

    def documented_inputs(self, module: "PreTrainedModel", model_input: ModelInput) -> Arguments:
        """Make what `doctor` expects of `process`, by the one call that the model's documentation shows."""
        text = model_input.prompt.text
        if not self.tokenizer.chat_template:
            return without_attention_mask(self.tokenizer(text, return_tensors="pt"))
        turns = self._turns(model_input.prompt, text)
        return without_attention_mask(self.tokenizer.apply_chat_template(turns, **self._template_options, **AS_TENSORS))

    def row(self, module: "PreTrainedModel", model_input: ModelInput) -> Row:
        """Make one row of a batch."""
        return Row(self.process(model_input)["input_ids"][0])

    def pixel_row(self, module: "PreTrainedModel", model_input: ModelInput) -> Row:
        """Make a row from pixels, whose `visual` is the arguments with which `forward` runs the vision tower itself."""
        return self.row(module, model_input)

    def frame_steps(self, prompt: Prompt) -> list[int]:
        """Give each frame's place among the equally long runs of visual tokens. Frames may share a run."""
        return [frame // self.frames_a_step for frame in range(len(prompt.times))]

    def visual_arguments(self, visuals: Sequence[Arguments]) -> Arguments:
        """Make the arguments that carry a batch's frames, from the `visual` of each row that has any."""
        return {}

    def encode(self, module: "PreTrainedModel", pixels: UInt8[np.ndarray, "frame height width 3"]) -> "Tensor":
        """Encode each frame alone, into `[frame, token, d_model]`. Only a family that `caches_frames` does this."""
        raise NotImplementedError

    def visual_mask(self, ids: "Tensor") -> Bool[np.ndarray, " token"]:
        """Mark the tokens of a row that stand for frames."""
        return np.isin(ids, self.visual_token_ids)

    def prompt_layout(self, module: "PreTrainedModel", processed: Arguments, frames: int) -> pd.DataFrame:
        """Lay out the visual tokens of a prompt that has been through `process`, in the terms of `layout.py`."""
        return layout.others("visual", int(self.visual_mask(processed["input_ids"][0]).sum()))

    def tower_layout(self, module: "PreTrainedModel", processed: Arguments, frames: int) -> pd.DataFrame:
        """Lay out the tokens that the vision tower's blocks get, with those of all frames in one list."""
        raise InterpError(
            f"the order of the vision tower's tokens is not known for a {module.config.model_type} model; "
            "use the language tower"
        )


def without_attention_mask(processed: Mapping[str, object]) -> Arguments:
    return {name: value for name, value in processed.items() if name != "attention_mask"}
