"""Phrases for a cluster, cut from what a generative model says of its frames."""

import re

import pandas as pd

from interp.core.files import Cache
from interp.core.model import Model
from interp.methods.abstention.asking import ask
from interp.methods.abstention.responses import split_reasoning
from interp.methods.trove.audit import Audit
from interp.methods.trove.stills import still_clips

_QUESTION = "Say in one sentence which objects are in this picture, and what is in the background."
_CAPTIONED_FRAMES = 3
_MOST_TOKENS = 48
_MOST_WORDS = 5
_MOST_CHARACTERS = 48
# A caption is cut at punctuation, and at the words that stand between the things that it names.
_BETWEEN_THINGS = re.compile(
    r"[^\w\s'-]|\n|(?<![\w-])(?:"
    r"in front of|on top of|next to|set against|and|or|but|with|in|on|at|by|to|from|near|behind|beside|under|above|"
    r"over|against|around|there|it|this|that|which|while|is|are|has|have|shows?|showing|features?|featuring|depicts?|"
    r"contains?|includes?|including|appears?|(?:the |an? )?(?:image|picture|video|frame|scene)s?(?: of)?"
    r")(?![\w-])"
)
_SAYS_NOTHING = {"", "a", "an", "the", "the background", "the foreground", "the objects"}


def caption_phrases(audit: Audit, rows: pd.DataFrame, captioner: Model, cache: Cache) -> list[str]:
    """Have the first few of these frames described, and list the things that the descriptions name."""
    clips = still_clips(audit, rows.head(_CAPTIONED_FRAMES), _QUESTION)
    responses = ask(captioner, clips, regimes=["{question}"], max_new_tokens=_MOST_TOKENS, cache=cache)
    return [phrase for response in responses["response"] for phrase in phrases_in(split_reasoning(response)[1])]


def phrases_in(caption: str) -> list[str]:
    parts = (" ".join(part.split()).strip("-' ") for part in _BETWEEN_THINGS.split(caption.lower()))
    return [
        part
        for part in parts
        if part not in _SAYS_NOTHING and len(part.split()) <= _MOST_WORDS and len(part) <= _MOST_CHARACTERS
    ]
