"""Bounds on input, far above real use, so that a wrong or hostile file is refused before it fills the memory."""

from interp.core.errors import InterpError

LIMITS = {
    "pixels in a frame": 2**26,
    "frames in a video": 2_000_000,
    "frames sampled from a clip": 2048,
    "bytes of sampled frames": 2**32,
    "rows in a table": 1_000_000,
    "values in a table": 20_000_000,
    "rows and other objects in JSON": 5_000_000,
    "bytes of text": 2**29,
    "bytes in an array": 2**34,
}
THINNEST = 150
"""A frame's longer side over its shorter. Past this it is a strip, which some processors cannot take as it is."""


def require_within(place: object, what: str, amount: int, advice: str) -> None:
    if amount > LIMITS[what]:
        raise InterpError(f"{place}: {amount:,} {what} is past the limit of {LIMITS[what]:,}; {advice}")


def require_sample_fits(place: object, width: int, height: int, frames: int) -> None:
    require_within(place, "pixels in a frame", width * height, "scale it down")
    require_within(place, "frames sampled from a clip", frames, "ask for fewer frames")
    require_within(place, "bytes of sampled frames", 3 * width * height * frames, "scale it down, or ask for fewer")
