"""Telling from its structure that a video file was cut short. FFmpeg often decodes one without complaint."""

from pathlib import Path
from typing import BinaryIO

_TRANSPORT_PACKETS = (188, 192, 204)
# Matroska's header, segment, and what a segment or a cluster holds.
_ELEMENTS = "1a45dfa3 18538067 114d9b74 1549a966 1654ae6b 1254c367 1c53bb6b 1f43b675 e7 a0 a3 bf ec".split()


def is_cut_short(path: Path, format_name: str) -> bool:
    """False also where the format has no way to tell."""
    size, kind = path.stat().st_size, format_name.split(",")[0]
    with path.open("rb") as file:
        if step := {"mov": _box, "matroska": _element, "avi": _chunk, "flv": _tag}.get(kind):
            position = 0
            while position < size:
                file.seek(position)
                if (length := step(file)) is None:  # Something else was appended, as phones do.
                    return False
                position += length
            return position > size
        if kind == "gif":
            file.seek(max(size - 64, 0))
            return not file.read().rstrip(b"\0\r\n ").endswith(b"\0;")
    return kind == "mpegts" and all(size % packet for packet in _TRANSPORT_PACKETS)


def _box(file: BinaryIO) -> int | None:
    header = file.read(16)
    if header[4:8] not in (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"skip", b"sidx", b"uuid", b"meta"):
        return None
    length = int.from_bytes(header[:4])
    return (int.from_bytes(header[8:]) if length == 1 else length) or None


def _chunk(file: BinaryIO) -> int | None:
    header = file.read(8)
    length = int.from_bytes(header[4:], "little")
    return 8 + length if header[:4] == b"RIFF" and 0 < length < 2**32 - 1 else None


def _tag(file: BinaryIO) -> int | None:
    header = file.read(4)
    return 13 if header[:3] == b"FLV" else 15 + int.from_bytes(header[1:]) if header[0] in (8, 9, 18) else None


def _element(file: BinaryIO) -> int | None:
    """A recording that was streamed states no sizes for its outer elements, so those are stepped into."""
    header = file.read(12).ljust(12, b"\x80")
    name = 9 - header[0].bit_length()
    if header[:name].hex() not in _ELEMENTS or not header[name]:
        return None
    width = 9 - header[name].bit_length()
    length = int.from_bytes(header[name : name + width]) & (2 ** (7 * width) - 1)
    return name + width + (0 if length == 2 ** (7 * width) - 1 else length)
