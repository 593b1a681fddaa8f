"""Pictures and videos that are inside a table. Each becomes a file in the cache, and is then read as any other."""

import base64
import binascii
import hashlib
import io
import re
from dataclasses import replace
from pathlib import Path

from PIL import Image, ImageOps

from interp.core.accepted import accepted_answers, answer_text
from interp.core.errors import quoted
from interp.core.files import publish_in_cache
from interp.media.images import IMAGE_SUFFIXES
from interp.media.rows import Row

FOLDER = "embedded-1"
_SIGNATURES = "/9j/|iVBORw0KGg|R0lGOD|UklGR|Qk[0-3]|SUkqA|TU0AK|AAA...Z0eX|GkXfo"
"""How JPEG, PNG, GIF, WebP or AVI, BMP, the two kinds of TIFF, MP4 and Matroska begin in base64."""
_BASE64 = re.compile(
    rf"""(?:\[\s*["'])?(?:data:(?:image|video)/[\w.+-]+;base64,|(?=(?:{_SIGNATURES})[A-Za-z0-9+/]{{40}}))"""
)


def with_base64_stored(row: Row, cache: Path | None) -> Row:
    """Replace each picture or video in base64, alone or in a list, by its file's path. With no cache, drop it."""
    for column, cell in row.cells.items():
        if column not in ("question", "answer", "response") and _BASE64.match(cell):
            try:
                paths = [str(stored(_decoded(text), cache)) for text in accepted_answers(cell)] if cache else [""]
            except (binascii.Error, UnicodeError):
                paths = [""]
                row = replace(row, problem=f"{quoted(column)} is not whole base64, and may be cut short; copy it again")
            row.cells[column] = paths[0] if len(paths) == 1 else answer_text(paths)
    return row


def _decoded(text: str) -> bytes:
    letters = "".join(text.rpartition(",")[2].split()).rstrip("=")
    return base64.b64decode(letters.encode("ascii") + b"=" * (-len(letters) % 4), validate=True)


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
