"""Roughly what running a model takes, for a dry run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """A pass of the language model takes `pass_seconds` to read its weights, and `token_seconds` for each token."""

    frame_seconds: float
    frame_bytes: int = 0
    prompt_tokens: int = 0
    pass_seconds: float = 0.0
    token_seconds: float = 0.0

    def response_seconds(self, rows: int, tokens: int) -> float:
        """The time for one prompt. Its rows share the blocks below an edit, which are about half of them."""
        computed = self.prompt_tokens * (1 + rows) / 2 + rows * tokens
        return self.pass_seconds * (1 + tokens) + self.token_seconds * computed
