"""Asking a model to reason or not, and telling whether it did."""

OFF, ON = "off", "on"
EFFORTS = ("low", "medium", "high")
REASONING = (OFF, ON, *EFFORTS)

THINK, END_THINK = "<think>", "</think>"

NO_REASONING_SEEN = "some responses show no reasoning, although it was asked for; each is judged whole"


def shows_reasoning(response: str) -> bool:
    """Tell whether a response has a think block with anything in it. The block may lack either of its tags."""
    has_block = response.lstrip().startswith(THINK) or END_THINK in response
    return has_block and bool(response.partition(END_THINK)[0].replace(THINK, "").strip())
