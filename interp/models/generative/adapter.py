"""The base of every generative family's adapter: from a prompt to token ids, which is all that text needs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Bool, UInt8
from jinja2 import TemplateError

from interp.core.errors import InterpError
from interp.core.model import ModelInput, Prompt
from interp.core.reasoning import OFF, THINK, with_think_tags
from interp.models.adapter import FamilyAdapter
from interp.models.generative import layout
from interp.models.generative.reasoning import reasoning_variables
from interp.models.hooks.blocks import BlockPaths, find_language_blocks
from interp.models.transformers_types import Arguments, Config, Processor

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel

AS_TENSORS = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
_SLOT = "\ue000"  # A private-use character, which no template holds or trims.
_SYSTEM_SLOT = "\ue001"
_ANY_PROMPT = Prompt("?", (0, 1))
_NO_SYSTEM = "leave system_prompt out, and the instructions go with the question"
_FIXED_DATE = datetime(2025, 1, 1)
_PRINTS_DATE = re.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")


@dataclass(frozen=True, eq=False)
class Row:
    """One prompt as tensors.

    `by_token` has the other arguments whose last axis is the tokens. `visual` has what carries the frames, if any.
    """

    ids: "Tensor"
    by_token: "dict[str, Tensor]" = field(default_factory=dict)
    visual: Arguments | None = None


class GenerativeAdapter(FamilyAdapter):
    """The class states the facts of a family. An instance holds one model's processor, and builds its inputs.

    A prompt goes through the tokenizer's chat template, or stands as it is where there is none.
    """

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
    reasoning: str | None = None
    """As `interp.load` was given it. It is set before anything is rendered."""

    def __init__(self, processor: Processor, config: Config, resolution: int | None) -> None:
        self.processor = processor
        self.tokenizer: Processor = getattr(processor, "tokenizer", processor)
        self.config = config
        self.resolution = resolution
        self._frame_counts_with_system: set[int] = set()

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

    def render(self, prompt: Prompt) -> tuple[str, int]:
        """Give the full text, and where `prompt.text` starts in it. Visual placeholders may be yet to be expanded."""
        if self.reasoning and (prompt.raw or not (self.processor.chat_template or self.tokenizer.chat_template)):
            raise InterpError("reasoning is set through a chat template, and this prompt has none; leave reasoning out")
        if prompt.raw:
            placeholders = self._raw_placeholders(len(prompt.times)) if prompt.times else ""
            return placeholders + prompt.text, len(placeholders)
        if prompt.system and len(prompt.times) not in self._frame_counts_with_system:
            # First with no frames, since a template that reads only one turn would seem to have no place for them.
            self._require_system_turn(replace(prompt, times=()))
            self._require_system_turn(prompt)
            self._frame_counts_with_system.add(len(prompt.times))
        parts = self._apply_template(prompt, _SLOT).split(_SLOT)
        if len(parts) != 2:
            raise InterpError("the model's chat template does not hold the user's text once; check the template")
        before, after = parts
        return before + self._trimmed(prompt).text + after, len(before)

    def _require_system_turn(self, prompt: Prompt) -> None:
        """Raise for a template that refuses a system turn, or passes over it. One may move it into the user's."""
        try:
            rendered = self._apply_template(replace(prompt, system=_SYSTEM_SLOT), _SLOT)
        except TemplateError as error:
            raise InterpError(f"the model's chat template refuses a system turn ({error}); {_NO_SYSTEM}") from error
        if rendered.count(_SYSTEM_SLOT) != 1 or _SLOT not in rendered:
            raise InterpError(f"the model has no chat template with a place for a system turn; {_NO_SYSTEM}")

    def _turns(self, prompt: Prompt, content: object) -> list[Arguments]:
        """Make a conversation of any system turn, and a user's turn with this content."""
        system = [{"role": "system", "content": self._system_content(prompt.system)}] if prompt.system else []
        return [*system, {"role": "user", "content": content}]

    def _text_content(self, text: str) -> object:
        """Give a turn's content in the form that the template takes."""
        return text

    def _system_content(self, text: str) -> object:
        return text

    def _chat(self, turns: list[Arguments], options: Arguments) -> str:
        return self.tokenizer.apply_chat_template(turns, tokenize=False, **options)

    def _raw_placeholders(self, frames: int) -> str:
        """Write what stands for this many frames where there is no chat template."""
        return ""

    def _trimmed(self, prompt: Prompt) -> Prompt:
        """Take the white space off each of the prompt's ends at which the template does that."""
        if prompt.raw or prompt.text.strip() == prompt.text:
            return prompt
        # A template that trims the whole turn leaves the space between a video and the text.
        bare = self._apply_template(prompt, _SLOT)
        text = prompt.text.lstrip() if self._apply_template(prompt, f" {_SLOT}") == bare else prompt.text
        leading = len(prompt.text) - len(text)
        if self._apply_template(prompt, f"{_SLOT} ") == bare:
            text = text.rstrip()
        first, last = (min(max(at - leading, 0), len(text)) for at in prompt.question_span)
        return replace(prompt, text=text, question_span=(first, last))

    def _apply_template(self, prompt: Prompt, text: str) -> str:
        """Render the prompt with this text as the user's, and with placeholders for its frames."""
        if not self.tokenizer.chat_template:
            return text
        return self._chat(self._turns(prompt, text), self._template_options)

    @cached_property
    def _template_options(self) -> Arguments:
        template = self.processor.chat_template or ""
        if isinstance(template, dict):
            template = template.get("default", "")
        options: Arguments = {"add_generation_prompt": True}
        # A template that prints today's date gets a fixed one, or a probe could read the day of recording.
        fixed = _PRINTS_DATE.sub(lambda call: repr(_FIXED_DATE.strftime(call["format"])), template)
        if fixed != template:
            options["chat_template"] = fixed
        if self.reasoning is None:
            return options
        turns = self._turns(_ANY_PROMPT, self._text_content("?"))
        return options | reasoning_variables(self.reasoning, fixed, lambda own: self._chat(turns, options | own))

    @cached_property
    def reasoning_tag(self) -> str:
        """The tag with which the template opens a response's reasoning, or nothing if it opens none."""
        return THINK if with_think_tags(self.render(_ANY_PROMPT)[0]).rstrip().endswith(THINK) else ""

    @property
    def reasons(self) -> bool:
        """Whether responses are known to open with reasoning."""
        always = self.config.get("model_type") == "gpt_oss"
        return always or bool(self.reasoning_tag) or self.reasoning not in (None, OFF)

    def require_answer_first(self, scored: str) -> None:
        """Refuse to score a response's first words as an answer, where they are those of a thought."""
        if self.reasons:
            raise InterpError(
                f"this model's responses open with reasoning, so {scored} would score a thought's first words; set "
                "reasoning to off, or use a model that answers at once"
            )

    def _adds_special_tokens(self, prompt: Prompt, text: str) -> bool:
        return prompt.raw or not self.tokenizer.chat_template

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

    def question_mask(self, prompt: Prompt, length: int) -> Bool[np.ndarray, " token"]:
        """Mark those of a row's `length` tokens that spell the question."""
        text, start = self.render(prompt)
        adds_special = self._adds_special_tokens(prompt, text)
        tokens = self.tokenizer(text, add_special_tokens=adds_special, return_offsets_mapping=True)
        # Counted from the end, which the expansion of visual placeholders does not move.
        spans = np.array(tokens["offset_mapping"])[-length:] - start
        first, last = self._trimmed(prompt).question_span
        overlaps = (spans[:, 1] > first) & (spans[:, 0] < last)
        return np.pad(overlaps, (length - len(spans), 0))

    def system_mask(self, prompt: Prompt, ids: "Tensor") -> Bool[np.ndarray, " token"]:
        """Mark those of a row's tokens that spell the system prompt."""
        if not prompt.system:
            return np.zeros(len(ids), bool)
        text = self.render(prompt)[0]
        first = self.render(replace(prompt, system=_SYSTEM_SLOT))[0].index(_SYSTEM_SLOT)
        adds_special = self._adds_special_tokens(prompt, text)
        tokens = self.tokenizer(text, add_special_tokens=adds_special, return_offsets_mapping=True)
        spans = np.array(tokens["offset_mapping"]) - first
        places = np.flatnonzero((spans[:, 1] > 0) & (spans[:, 0] < len(prompt.system)))
        # Nearly every template has it before the visual placeholders, whose expansion then does not move it.
        if ids[: places[-1] + 1].tolist() != tokens["input_ids"][: places[-1] + 1]:
            places += len(ids) - len(spans)
        return np.isin(np.arange(len(ids)), places)

    def prompt_layout(self, module: "PreTrainedModel", processed: Arguments, frames: int) -> pd.DataFrame:
        """Lay out the visual tokens of a prompt that has been through `process`, in the terms of `layout.py`."""
        return layout.others("visual", int(self.visual_mask(processed["input_ids"][0]).sum()))

    def tower_layout(self, module: "PreTrainedModel", processed: Arguments, frames: int) -> pd.DataFrame:
        """Lay out the tokens that the vision tower's blocks get, with those of all frames in one list."""
        raise InterpError(
            f"the order of the vision tower's tokens is not known for a {module.config.model_type} model; "
            "use the language tower"
        )

    def tokenise_openings(self, texts: Sequence[str], prompt: Prompt = _ANY_PROMPT) -> list[list[int]]:
        """Tokenise each text as the model would write it at the start of a response.

        A chat template ends every prompt alike, so only a raw `prompt` makes a difference.
        """
        context = prompt.text if prompt.raw else self.render(_ANY_PROMPT)[0]
        ends_in_a_mark = not prompt.raw and context.endswith(">")
        space = "" if context[-1].isspace() or ends_in_a_mark else " "
        openings = [space + text for text in texts]
        whole_texts = [context + opening for opening in openings]
        prompt_ids, *in_context = self.tokenizer([context, *whole_texts], add_special_tokens=False).input_ids
        alone = self.tokenizer(openings, add_special_tokens=False).input_ids
        # In context where that can be, because some tokenizers put a space before whatever stands alone.
        start = len(prompt_ids)
        pairs = zip(in_context, alone, strict=True)
        return [whole[start:] if whole[:start] == prompt_ids else own for whole, own in pairs]

    def control_tokens(self) -> list[str]:
        """List the texts that the tokenizer would not read as plain words."""
        tokens = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        if video_token := getattr(self.processor, "video_token", None):
            tokens.append(video_token)
        return tokens


def without_attention_mask(processed: Mapping[str, object]) -> Arguments:
    return {name: value for name, value in processed.items() if name != "attention_mask"}
