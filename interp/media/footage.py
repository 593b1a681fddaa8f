"""A clip's video, from whatever form a user has it in."""

from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from interp.core.errors import InterpError
from interp.core.frames import Video
from interp.media.array_video import ArrayVideo
from interp.media.images import IMAGE_SUFFIXES, ImageFrames, upright_rgb
from interp.media.video import VideoFile


def as_video(given: object) -> Video:
    if isinstance(given, str | PathLike):
        path = Path(given).expanduser().absolute()
        if not path.exists():
            raise InterpError(f"there is no file at {given}; check the path, or download it first")
        return ImageFrames(path) if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES else VideoFile(path)
    if isinstance(given, list | tuple) and given:
        frames = [frame for each in given for frame in as_video(each).sample(None).pixels]
        if len({frame.shape for frame in frames}) > 1:
            raise InterpError("the pictures of one clip differ in size; resize them to one size")
        return ArrayVideo(np.stack(frames))
    if isinstance(given, Image.Image):
        given = upright_rgb(given, "the picture")
    if not hasattr(given, "__array__"):
        raise InterpError(f"a clip's video has the type {type(given).__name__}; give a path, a PIL image or an array")
    pixels = np.asarray(given)
    return ArrayVideo(pixels[None] if pixels.ndim == 3 else pixels)
