"""Holding generation to a JSON schema, with llguidance."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from interp.core.errors import InterpError
from interp.core.extras import import_extra
from interp.models.transformers_types import Processor

# Free white space would let a model go on writing it for ever.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def grammar_vocabulary(tokenizer: Processor) -> Any:
    """Index a tokenizer's tokens by their bytes, which is slow enough to be worth keeping."""
    llguidance = import_extra("llguidance.hf", "schema", "local models held to a schema")
    try:
        return llguidance.from_tokenizer(tokenizer)
    except ValueError as error:
        raise InterpError(
            f"this model's tokenizer cannot be held to a schema ({error}); leave strict_json out"
        ) from error


class Grammar:
    """Follows the responses of a batch. Once a row's JSON is whole, only the `stop_token` may come."""

    def __init__(self, vocabulary: Any, schema: dict[str, Any], rows: int) -> None:
        from llguidance import LLMatcher

        grammar = LLMatcher.grammar_from_json_schema(schema, overrides=_LAYOUT)  # type: ignore[arg-type]
        self._matchers = [LLMatcher(vocabulary, grammar) for _ in range(rows)]
        self.stop_token: int = vocabulary.eos_token

    def masked(self, logits: Float[Tensor, "row vocabulary"], rows: Sequence[int]) -> Float[Tensor, "row vocabulary"]:
        """Rule out the tokens that cannot come next, and those with which the model's vocabulary is padded."""
        allowed = torch.zeros(logits.shape, dtype=torch.bool)
        for place, row in enumerate(rows):
            bias = torch.frombuffer(bytearray(self._matchers[row].compute_logit_bias()), dtype=torch.uint8)
            allowed[place, : len(bias)] = bias[: logits.shape[1]] > 0
        return logits.masked_fill(~allowed.to(logits.device), -torch.inf)

    def advance(self, rows: Sequence[int], tokens: Sequence[int]) -> None:
        for row, token in zip(rows, tokens, strict=True):
            matcher = self._matchers[row]
            if token != self.stop_token:
                matcher.consume_token(token)
            if matcher.is_error():
                raise InterpError(f"a response could not be held to the schema ({matcher.get_error()})")
