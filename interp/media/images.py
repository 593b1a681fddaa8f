"""A folder of images, one image, or a strip of square frames in one image, as a clip."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
from einops import rearrange
from jaxtyping import UInt8
from PIL import Image, ImageOps

from interp.core.digests import digest, file_digest
from interp.core.errors import InterpError
from interp.core.frames import Frames, evenly_spaced
from interp.core.limits import require_sample_fits
from interp.media.array_video import ArrayVideo

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm")


@dataclass(frozen=True)
class ImageFrames:
    """A video made of images in natural order (2 before 10). They carry no times, so they count as one a second."""

    path: Path

    def files(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        files = [f for f in self.path.iterdir() if f.suffix.lower() in IMAGE_SUFFIXES and not f.name.startswith(".")]
        if not files:
            raise InterpError(f"{self.path} holds no images; expected files ending in {', '.join(IMAGE_SUFFIXES)}")
        files.sort(key=natural_order)
        if files != sorted(files, key=partial(natural_order, number=r"[0-9]+(?:\.[0-9]+)?")):
            raise InterpError(f"the order of the images in {self.path} is unclear, as of 0.5 and 0.25; pad the numbers")
        return files

    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files())

    def content(self) -> str:
        return digest([file_digest(file) for file in self.files()])

    def fingerprint(self) -> str:
        return digest(["images", self.content()])

    def pages(self) -> list[tuple[Path, int, int]]:
        """List each frame as its file, its page, and the number of pages that the file must have."""
        if self.path.is_dir():
            return [(file, 0, 1) for file in self.files()]
        with _opened(self.path) as image:
            count = _page_count(image)
        return [(self.path, page, count) for page in range(count)]

    def stream(self) -> Iterator[UInt8[np.ndarray, "height width 3"]]:
        """Yield every frame, one at a time."""
        return (_read_image(*page) for page in self.pages())

    def sample(self, count: int | None) -> Frames:
        """Pick `count` evenly spaced frames. One file with several pages, such as a TIFF, has a frame for each."""
        frames = self.pages()
        with _opened(frames[0][0]) as first:
            require_sample_fits(self.path, *first.size, count or len(frames))
        chosen = evenly_spaced(np.arange(len(frames), dtype=float), count).tolist()
        images = {index: _read_image(*frames[index]) for index in set(chosen)}
        if len({image.shape for image in images.values()}) > 1:
            raise InterpError(f"the images in {self.path} differ in size; resize them to one size")
        pixels = np.stack([images[index] for index in chosen])
        return Frames(pixels, tuple(map(float, chosen)), float(len(frames)), len(frames))


def natural_order(path: Path, number: str = "[0-9]+") -> tuple[list[Decimal | str], str]:
    """Make a sort key in which each match of `number` in the file's name counts by its value."""
    parts = re.split(f"({number})", path.name.lower())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], path.name


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            require_sample_fits(path, *image.size, 1)
            yield image
    except InterpError:
        raise
    except Image.DecompressionBombError as error:
        raise InterpError(f"{path} is past the limit of pixels in a frame ({error}); scale it down") from error
    except (OSError, SyntaxError, ValueError, EOFError, TypeError) as error:
        raise InterpError(f"{path} cannot be read as an image ({error}); replace or remove it") from error


def _page_count(image: Image.Image) -> int:
    # A phone's JPEG may carry a second picture, such as a depth map, which is no frame.
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _read_image(path: Path, page: int, pages: int) -> UInt8[np.ndarray, "height width 3"]:
    with _opened(path) as opened:
        if _page_count(opened) != pages:
            raise InterpError(f"{path} has several pages; list it as a clip of its own, not in a folder of frames")
        opened.seek(page)
        require_sample_fits(path, *opened.size, 1)
        return upright_rgb(opened, path)


def upright_rgb(opened: Image.Image, name: str | Path) -> UInt8[np.ndarray, "height width 3"]:
    image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I;16") or (image.mode, opened.format) == ("I", "PPM"):
        grey = (np.asarray(image) >> 8).astype(np.uint8)  # Pillow would clamp 16 bits to 255, not scale them.
        return np.repeat(grey[..., None], 3, axis=2)
    if image.mode in ("I", "F"):
        raise InterpError(f"{name} has 32-bit pixels, whose range is unknown; save it with 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


@dataclass(frozen=True)
class ImageStrip(ImageFrames):
    """The frames count as one a second."""

    def fingerprint(self) -> str:
        return digest(["strip", self.content()])

    def sample(self, count: int | None) -> Frames:
        image = super().sample(1).pixels[0]
        height, width, _ = image.shape
        side = min(height, width)
        if max(height, width) % side:
            raise InterpError(f"{self.path} is {width} × {height}, which is no whole number of square frames; crop it")
        require_sample_fits(self.path, side, side, count or max(height, width) // side)
        frames = rearrange(image, "(down y) (across x) rgb -> (down across) y x rgb", y=side, x=side)
        return ArrayVideo(frames).sample(count)
