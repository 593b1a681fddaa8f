"""A folder of images, or one image, as a clip."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageOps

from interp.core.digests import digest, file_digest
from interp.core.errors import InterpError
from interp.core.frames import Frames, evenly_spaced

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


@dataclass(frozen=True)
class ImageSequence:
    """Images in natural order (2 before 10). They carry no times, so they count as one a second."""

    path: Path

    def files(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        files = [f for f in self.path.iterdir() if f.suffix.lower() in IMAGE_SUFFIXES and not f.name.startswith(".")]
        if not files:
            raise InterpError(f"{self.path} holds no images; expected files ending in {', '.join(IMAGE_SUFFIXES)}")
        return sorted(files, key=natural_order)

    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files())

    def content(self) -> str:
        return digest([file_digest(file) for file in self.files()])

    def fingerprint(self) -> str:
        return digest(["images", self.content()])

    def sample(self, count: int | None) -> Frames:
        files = self.files()
        chosen = evenly_spaced(np.arange(len(files), dtype=float), count).tolist()
        images = {index: _read_image(files[index]) for index in set(chosen)}
        if len({image.shape for image in images.values()}) > 1:
            raise InterpError(f"the images in {self.path} differ in size; resize them to one size")
        return Frames(np.stack([images[index] for index in chosen]), tuple(map(float, chosen)), float(len(files)))


def natural_order(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]+)", path.name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _read_image(path: Path) -> UInt8[np.ndarray, "height width 3"]:
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            mode, pages = image.mode, getattr(opened, "n_frames", 1) if opened.format != "MPO" else 1
            if mode.startswith("I;16"):  # Pillow's own conversion would clip these to white.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            pixels = np.asarray(image.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InterpError(f"{path} cannot be read as an image ({error}); replace or remove it") from error
    if mode in ("I", "F") or pages > 1:
        raise InterpError(f"{path} has several pages or 32-bit pixels; save each frame as an 8-bit or 16-bit image")
    return pixels
