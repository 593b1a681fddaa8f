"""The checks of annotations that every other test runs under."""

import numpy as np
import pytest
from jaxtyping import TypeCheckError

import interp
from interp.methods.abstention.panel import majority


@pytest.mark.parametrize(
    "call",
    [lambda: majority(np.ones(3)), lambda: majority(np.ones((2, 3), int)), lambda: interp.Clip("a", question=1)],
    ids=["shape", "dtype", "type"],
)
def test_a_call_against_an_annotation_is_refused(call):
    with pytest.raises(TypeCheckError):
        call()
