"""A blue disc that moves in one of four directions, with a red feature that tends to come with "south"."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool, Int, UInt8

from interp.core.clips import Clip, ClipSet
from interp.core.digests import array_digest
from interp.media.array_video import ArrayVideo

DIRECTIONS = {"north": (-1, 0), "south": (1, 0), "east": (0, 1), "west": (0, -1)}
FEATURES = ("background", "object", "attribute")
SOUTH = list(DIRECTIONS).index("south")
# In pixels: the side of a frame, the disc's diameter, and the side of the red square.
SIDE = 60
DISC = 10
SQUARE = 15
_RED = (255, 0, 0)
BLUE = (0, 0, 255)
_DISC_MASK = np.hypot(*(np.indices((DISC, DISC)) - (DISC - 1) / 2)) <= DISC / 2
# In a coarse world the disc's corner is on even pixels, and the square has four places.
COARSE_CORNERS = np.array(list(product(range(0, SIDE - DISC + 1, 2), repeat=2)))
_COARSE_SQUARE = (5, 40)
FrameEncoder = Literal["taught", "pretrained"]


@dataclass(frozen=True)
class Configuration:
    """One model of the testbed, and the videos that it is trained and audited on.

    The feature is on `shown` of the `length` frames of a quarter of the videos, or on none if `shown` is 0.
    `strength` is Cramér's V between having the feature and moving south.
    """

    feature: str
    strength: float
    length: int
    shown: int
    seed: int = 0
    encoder: FrameEncoder = "taught"

    @property
    def coarse(self) -> bool:
        """Whether things have few places, so that a slow encoder has only about 5,000 distinct frames to see."""
        return self.encoder == "pretrained"

    def as_json(self) -> dict[str, Any]:
        """Serialise the fields. Their values, in this order, seed every draw and name the results' files."""
        return {
            "feature": self.feature,
            "strength": self.strength,
            "length": self.length,
            "shown": self.shown,
            "seed": self.seed,
            **({} if self.encoder == "taught" else {"encoder": self.encoder}),
        }


@dataclass(frozen=True, eq=False)
class Videos:
    """Videos of the disc, with the truth about each. `labels` are indices into `DIRECTIONS`."""

    pixels: UInt8[np.ndarray, "video frame 60 60 3"]
    labels: Int[np.ndarray, " video"]
    shows_feature: Bool[np.ndarray, "video frame"]
    corners: Int[np.ndarray, "video frame 2"]
    """The disc's top row and left column."""

    def without(self, *others: "Videos") -> "Videos":
        """Drop the videos that also occur in `others`: the world is small enough for a few to repeat."""
        seen = {array_digest(video) for other in others for video in other.pixels}
        keep = np.array([array_digest(video) not in seen for video in self.pixels])
        return Videos(self.pixels[keep], self.labels[keep], self.shows_feature[keep], self.corners[keep])

    def clips(self, prefix: str) -> ClipSet:
        names = list(DIRECTIONS)
        return ClipSet(
            Clip(f"{prefix}-{number}", ArrayVideo(video), label=names[self.labels[number]])
            for number, video in enumerate(self.pixels)
        )


def draw_videos(config: Configuration, count: int, rng: np.random.Generator) -> Videos:
    """Draw videos with balanced classes."""
    places = rng.permutation(count)  # In random order, so that a tie broken by row favours nothing.
    labels = places % len(DIRECTIONS)
    place_in_class = places // len(DIRECTIONS)
    # With these two rates a quarter of all videos have the feature, and its correlation with south is V.
    rates = np.where(labels == SOUTH, 1 + 3 * config.strength, 1 - config.strength) / 4
    has_feature = place_in_class < np.round(rates * count / len(DIRECTIONS))
    first_shown = rng.integers(0, config.length - config.shown + 1, count)[:, None]
    frames = np.arange(config.length)
    shows_feature = has_feature[:, None] & (frames >= first_shown) & (frames < first_shown + config.shown)
    corners = _disc_paths(labels, config.length, rng)
    if config.coarse:
        corners -= corners % 2
    return Videos(_paint(config, shows_feature, corners, rng), labels, shows_feature, corners)


def plain_frames(corners: Int[np.ndarray, "video frame 2"]) -> UInt8[np.ndarray, "video frame 60 60 3"]:
    """Paint the blue disc alone."""
    pixels = np.zeros((*corners.shape[:2], SIDE, SIDE, 3), np.uint8)
    pixels[_disc_pixels(corners)] = BLUE
    return pixels


def _disc_paths(
    labels: Int[np.ndarray, " video"], length: int, rng: np.random.Generator
) -> Int[np.ndarray, "video frame 2"]:
    """Move the disc 4 to 12 pixels in all, from a random start that keeps it in the picture."""
    distance = rng.integers(4, 13, len(labels))
    travel = np.array(list(DIRECTIONS.values()))[labels] * distance[:, None]
    start = rng.integers(np.maximum(-travel, 0), SIDE - DISC - np.maximum(travel, 0) + 1)
    progress = np.linspace(0, 1, length)[:, None]
    return np.round(start[:, None] + travel[:, None] * progress).astype(int)


def _paint(
    config: Configuration,
    shows_feature: Bool[np.ndarray, "video frame"],
    corners: Int[np.ndarray, "video frame 2"],
    rng: np.random.Generator,
) -> UInt8[np.ndarray, "video frame 60 60 3"]:
    count, length = shows_feature.shape
    pixels = np.zeros((count, length, SIDE, SIDE, 3), np.uint8)
    disc_colours = np.full((count, length, 3), BLUE)
    if config.feature == "background":
        pixels[shows_feature] = np.full((SIDE, SIDE, 3), _RED, np.uint8)
    elif config.feature == "object":
        for video in np.flatnonzero(shows_feature.any(axis=1)):
            top, left = _square_clear_of(corners[video], config.coarse, rng)
            pixels[video, shows_feature[video], top : top + SQUARE, left : left + SQUARE] = _RED
    elif config.feature == "attribute":
        disc_colours[shows_feature] = _RED
    pixels[_disc_pixels(corners)] = disc_colours[:, :, None]
    return pixels


def _disc_pixels(corners: Int[np.ndarray, "video frame 2"]) -> tuple[np.ndarray, ...]:
    """Index the disc's pixels by video, frame, row and column."""
    video, frame = np.indices(corners.shape[:2])[..., None]
    rows, columns = np.nonzero(_DISC_MASK)
    return video, frame, corners[..., 0, None] + rows, corners[..., 1, None] + columns


def _square_clear_of(
    corners: Int[np.ndarray, "frame 2"], coarse: bool, rng: np.random.Generator
) -> Int[np.ndarray, " 2"]:
    """Draw a top left corner for the square, such that the disc never touches it."""
    while True:
        square = rng.choice(_COARSE_SQUARE, 2) if coarse else rng.integers(0, SIDE - SQUARE + 1, 2)
        if ((square + SQUARE <= corners.min(axis=0)) | (square >= corners.max(axis=0) + DISC)).any():
            return square
