"""Numbers and frames, in the compact forms that `view.js` unpacks."""

import base64
import gzip
import io
from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Shaped, UInt8
from PIL import Image

from interp.core.digests import array_digest

_SIDE = 320
_STEPS = 100


def packed(values: Shaped[np.ndarray, "layer ..."], step: float | None = None) -> dict[str, Any]:
    """Round to whole steps above each layer's lowest value, which is step 1, and compress. 0 is no finite value.

    By default a layer's range has a hundred steps.
    """
    rows = np.ma.masked_invalid(values.reshape(len(values), -1).astype(float))
    low = rows.min(axis=1).filled(0)
    steps = np.full(len(low), step) if step else np.maximum(rows.max(axis=1).filled(0) - low, 1e-30) / _STEPS
    levels = (np.round((rows - low[:, None]) / steps[:, None]) + 1).filled(0)
    whole = levels.astype(np.min_scalar_type(int(levels.max())).newbyteorder("<"))
    data = base64.b64encode(gzip.compress(whole.tobytes(), 6, mtime=0)).decode()
    return {"shape": values.shape, "low": low, "step": steps, "bytes": whole.itemsize, "data": data}


class Pictures:
    """The page's frames as data URLs, each kept once."""

    def __init__(self) -> None:
        self.urls: list[str] = []
        self._number_of: dict[str, int] = {}

    def numbers(self, frames: Iterable[UInt8[np.ndarray, "_ _ 3"]]) -> list[int]:
        return [self._number(frame) for frame in frames]

    def _number(self, frame: UInt8[np.ndarray, "height width 3"]) -> int:
        if (name := array_digest(frame)) not in self._number_of:
            image, content = Image.fromarray(frame), io.BytesIO()
            image.thumbnail((_SIDE, _SIDE))
            image.save(content, "WEBP", quality=60)
            self._number_of[name] = len(self.urls)
            self.urls.append(f"data:image/webp;base64,{base64.b64encode(content.getvalue()).decode()}")
        return self._number_of[name]
