"""Reasoning in a local model: its chat template's switch."""

from collections.abc import Callable

from interp.core.errors import InterpError
from interp.core.reasoning import EFFORTS, OFF, ON
from interp.models.transformers_types import Arguments

_SWITCHES = ("enable_thinking", "thinking")
_EFFORT = "reasoning_effort"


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
