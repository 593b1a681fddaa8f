"""The checks of shapes that every other test runs under."""

import numpy as np
import pytest
from jaxtyping import TypeCheckError

from interp.methods.abstention.panel import majority
from interp.stats.logistic import LinearProbe


@pytest.mark.parametrize(
    "call",
    [
        lambda: majority(np.ones(3)),
        lambda: majority(np.ones((2, 3), int)),
        lambda: LinearProbe(np.ones(3), np.ones(4), 0.0),
    ],
    ids=["shape", "dtype", "fields that disagree"],
)
def test_a_call_against_an_annotation_is_refused(call):
    with pytest.raises(TypeCheckError):
        call()
