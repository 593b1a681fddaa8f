"""What a generative family must say about its inputs."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from jaxtyping import UInt8

from interp.core.model import Prompt


@runtime_checkable
class InputBuilder(Protocol):
    """Turns prompts and frames into what the family's own processor would have made of them."""

    tokenizer: Any
    visual_token_id: int
    reply_prefix: str
    """What the chat template puts between the prompt and the first word of a reply."""

    def render(self, prompt: Prompt) -> tuple[str, int]:
        """The full text with one placeholder for each visual token, and where `prompt.text` starts in it."""

    def encode(self, module: Any, pixels: UInt8[np.ndarray, "frame height width 3"]) -> Any:
        """A `[frame, token, d_model]` tensor."""

    def visual_arguments(self, features: list[Any]) -> dict[str, Any]:
        """Arguments of `forward` that carry encoded frames, given one tensor for each row that has any."""
