"""The checks of annotations that every other test runs under."""

from dataclasses import dataclass

import numpy as np
import pytest
from jaxtyping import Float
from type_checks import checked

import interp
from interp.core.digests import array_digest


@checked
def scaled(
    rows: Float[np.ndarray, "n d"], by: Float[np.ndarray, " d"], *names: str, keep: int | None = None, **sizes: float
) -> Float[np.ndarray, "n d"]:
    return (rows * by)[:keep]


@checked
@dataclass
class Named:
    names: "list[str]"


def test_right_calls_pass_and_each_has_its_own_axes():
    assert scaled(np.ones((2, 3)), np.ones(3), "a", keep=2, width=1).shape == (2, 3)
    assert scaled(by=np.ones(5), rows=np.ones((4, 5))).shape == (4, 5) and Named(["a"]).names == ["a"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: scaled(np.ones((2, 3), int), np.ones(3)),
        lambda: scaled(np.ones((2, 3)), np.ones(1)),
        lambda: scaled(np.ones((2, 3)), by=np.ones(1)),
        lambda: scaled(np.ones((2, 3)), np.ones(3), "a", 1),
        lambda: scaled(np.ones((2, 3)), np.ones(3), width="a"),
        lambda: scaled(np.ones((2, 3)), np.ones(3), keep=1),
        lambda: Named([1]),
        lambda: array_digest([1]),
        lambda: interp.Clip("a", question=1),
    ],
)
def test_a_wrong_type_dtype_or_shape_is_refused(call):
    with pytest.raises(TypeError, match="against its annotation"):
        call()
