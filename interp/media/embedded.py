"""Pictures and videos that are inside a table. Each becomes a file in the cache, and is then read as any other."""

import hashlib
import io
import re
from pathlib import Path

from PIL import Image, ImageOps

from interp.core.files import publish_in_cache
from interp.media.images import IMAGE_SUFFIXES

FOLDER = "embedded-1"


def stored(media: bytes | Image.Image, cache: Path) -> Path:
    """The file that holds these bytes or this picture, named by its content."""
    content = media if isinstance(media, bytes) else _losslessly(media)
    path = cache / FOLDER / f"{hashlib.sha256(content).hexdigest()}{_suffix(content)}"
    if not path.is_file() or path.stat().st_size != len(content):
        publish_in_cache(cache, path, content)
    return path


def stored_files(cache: Path) -> list[Path]:
    """The files that `stored` has written. Each one's stem is the SHA-256 of what it should hold."""
    return sorted(path for path in (cache / FOLDER).glob("*") if re.fullmatch(r"[0-9a-f]{64}\.\w+", path.name))


def _losslessly(image: Image.Image) -> bytes:
    file = io.BytesIO()
    ImageOps.exif_transpose(image).save(file, "PNG" if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else "TIFF")
    return file.getvalue()


def _suffix(content: bytes) -> str:
    """An image is known by its suffix. FFmpeg knows a video by its content."""
    try:
        with Image.open(io.BytesIO(content)) as image:
            suffix = "." + str(image.format).lower().replace("mpo", "jpeg")
    except (OSError, ValueError, Image.DecompressionBombError):
        return ".video"
    return suffix if suffix in IMAGE_SUFFIXES else ".video"
