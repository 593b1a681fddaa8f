"""Checking what a report says, without pinning how it says it."""

import re

import pytest


def figures(text):
    """The numbers in a text, in order and as they are written."""
    return " ".join(re.findall(r"(?<![\w-])[-+]?\d+(?:\.\d+)?%?", text))


def assert_says(text, *parts):
    """Fail, naming the first part that is missing, unless the text has all of these in order."""
    __tracebackhide__ = True
    place = 0
    for part in parts:
        if (found := text.find(part, place)) < 0:
            pytest.fail(f"{part!r} is not in {text[place:]!r}")
        place = found + len(part)
