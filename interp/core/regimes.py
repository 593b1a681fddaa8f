"""How a question is put to a model."""

from interp.core.errors import InterpError, listing

_SLOT = "{question}"

JSON = "json"
JSON_KEYS = ("reason", "final_answer")

RAW = "raw"
"""The regime for base models, in which no chat template is applied either."""

REGIMES = {
    "standard": "{question} Answer in a few words.",
    "guided": '{question} Answer in a few words. If what you are shown does not settle it, say "I don\'t know".',
    JSON: '{question} Reply with one JSON object that has two keys: "reason", then "final_answer".',
    RAW: "{question}",
}
CHAT_REGIMES = tuple(name for name in REGIMES if name != RAW)


def prompt_text(regime: str, question: str) -> tuple[str, tuple[int, int]]:
    """The prompt, and where the question lies in it. `regime` is a name, or a template that holds `{question}`."""
    template = REGIMES.get(regime, regime)
    if template.count(_SLOT) != 1:
        raise InterpError(f"unknown regime {regime!r}; choose from {listing(REGIMES)} or give a text with one {_SLOT}")
    before, after = template.split(_SLOT)
    return before + question + after, (len(before), len(before) + len(question))


def instructions(regime: str) -> str:
    """What a regime says apart from the question, for a system turn."""
    text, (place, _) = prompt_text(regime, "")
    before, after = text[:place].strip(), text[place:].strip()
    if before and after:
        raise InterpError(
            f"the regime {regime!r} has text on both sides of {_SLOT}, so it makes no one system prompt; put all of it "
            "on one side"
        )
    return before or after
