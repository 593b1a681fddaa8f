"""The text of a prompt, through a model's chat template, and which of its tokens spell what."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool
from jinja2 import TemplateError

from interp.core.errors import InterpError
from interp.core.model import Prompt
from interp.core.reasoning import EFFORTS, OFF, ON, THINK, with_think_tags
from interp.models.transformers_types import Arguments, Config, Processor

if TYPE_CHECKING:
    from torch import Tensor

_SLOT = "\ue000"  # A private-use character, which no template holds or trims.
_SYSTEM_SLOT = "\ue001"
_ANY_PROMPT = Prompt("?", (0, 1))
_NO_SYSTEM = "leave system_prompt out, and the instructions go with the question"
_FIXED_DATE = datetime(2025, 1, 1)
_PRINTS_DATE = re.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")
_SWITCHES = ("enable_thinking", "thinking")
_EFFORT = "reasoning_effort"


class Prompter:
    """A prompt goes through the tokenizer's chat template, or stands as it is where there is none."""

    reasoning: str | None = None
    """As `interp.load` was given it. It is set before anything is rendered."""

    def __init__(self, processor: Processor, config: Config) -> None:
        self.processor = processor
        self.tokenizer: Processor = getattr(processor, "tokenizer", processor)
        self.config = config
        self._frame_counts_with_system: set[int] = set()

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


def reasoning_variables(reasoning: str, template: str, render: Callable[[Arguments], str]) -> Arguments:
    """Find the template's variables for this setting. `render` gives a prompt's text under some variables.

    A variable counts only if each of its values gives another text.
    """
    from transformers.utils.chat_template_utils import _get_template_variables

    read = _get_template_variables(template)  # A processor takes any other name for an argument of its own.
    switches = [name for name in _SWITCHES if name in read and render({name: True}) != render({name: False})]
    variables: Arguments = dict.fromkeys(switches, reasoning != OFF)
    texts = {render(dict.fromkeys(switches, True) | {_EFFORT: each}) for each in EFFORTS if _EFFORT in read}
    has_efforts = len(texts) == len(EFFORTS)
    if reasoning in EFFORTS and has_efforts:
        return variables | {_EFFORT: reasoning}
    if reasoning not in EFFORTS and switches:
        return variables
    offered = [*((OFF, ON) if switches else ()), *(EFFORTS if has_efforts else ())]
    if offered:
        raise InterpError(f"reasoning is {reasoning!r}, and the model's chat template has only {', '.join(offered)}")
    raise InterpError(
        f"reasoning is {reasoning!r}, and the model's chat template has no switch for it; leave it out, and the model "
        "reasons or not as it was trained to"
    )
