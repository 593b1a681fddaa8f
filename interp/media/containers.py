"""What a video file's structure tells: how it keeps time, and whether it was cut short, which FFmpeg often misses.

Most containers are a run of parts that each state their length. A `_length` function reads the part at the file's
position, and returns how far on the next one starts, or None if this is no part that it knows.
"""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

_TRANSPORT_PACKET_SIZES = (188, 192, 204)
_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"skip", b"sidx", b"uuid", b"meta")
_FLV_TAGS = (8, 9, 18)  # Audio, video and script.
_MATROSKA_ELEMENTS = {
    0x1A45DFA3,  # EBML header
    0x18538067,  # Segment
    0x114D9B74,  # SeekHead
    0x1549A966,  # Info
    0x1654AE6B,  # Tracks
    0x1254C367,  # Tags
    0x1C53BB6B,  # Cues
    0x1F43B675,  # Cluster
    0xE7,  # Timestamp
    0xA0,  # BlockGroup
    0xA3,  # SimpleBlock
    0xBF,  # CRC-32
    0xEC,  # Void
}


def counts_milliseconds(path: Path) -> bool:
    """Tell whether a file is MKV, WebM or FLV, which round each frame's time to a millisecond."""
    with path.open("rb") as file:
        return file.read(4) in (b"\x1a\x45\xdf\xa3", b"FLV\x01")


def is_cut_short(path: Path, format_name: str) -> bool:
    """Tell whether a file ends inside its own data. False also where the format has no way to tell."""
    size = path.stat().st_size
    with path.open("rb") as file:
        match format_name.split(",")[0]:
            case "mov":
                return _ends_inside_a_part(file, size, _mp4_box_length)
            case "matroska":
                return _ends_inside_a_part(file, size, _matroska_element_length)
            case "avi":
                return _ends_inside_a_part(file, size, _riff_chunk_length)
            case "flv":
                return _ends_inside_a_part(file, size, _flv_tag_length)
            case "gif":
                file.seek(max(size - 64, 0))
                return not file.read().rstrip(b"\0\r\n ").endswith(b"\0;")
            case "mpegts":
                return all(size % packet for packet in _TRANSPORT_PACKET_SIZES)
    return False


def _ends_inside_a_part(file: BinaryIO, size: int, part_length: Callable[[BinaryIO], int | None]) -> bool:
    position = 0
    while position < size:
        file.seek(position)
        length = part_length(file)
        if length is None:  # Something else was appended, as phones do.
            return False
        position += length
    return position > size


def _mp4_box_length(file: BinaryIO) -> int | None:
    header = file.read(16)
    if header[4:8] not in _MP4_BOXES:
        return None
    length = int.from_bytes(header[:4])
    if length == 1:  # The true length follows, in 64 bits.
        length = int.from_bytes(header[8:])
    return length or None


def _riff_chunk_length(file: BinaryIO) -> int | None:
    header = file.read(8)
    length = int.from_bytes(header[4:], "little")
    return 8 + length if header[:4] == b"RIFF" and 0 < length < 2**32 - 1 else None


def _flv_tag_length(file: BinaryIO) -> int | None:
    header = file.read(4)
    if header[:3] == b"FLV":
        return 13
    return 15 + int.from_bytes(header[1:]) if header[0] in _FLV_TAGS else None


def _matroska_element_length(file: BinaryIO) -> int | None:
    header = file.read(12).ljust(12, b"\x80")
    # The element's id and its length each give their own width in bytes, by their leading zeros.
    id_width = 9 - header[0].bit_length()
    if int.from_bytes(header[:id_width]) not in _MATROSKA_ELEMENTS or not header[id_width]:
        return None
    length_width = 9 - header[id_width].bit_length()
    header_width = id_width + length_width
    all_ones = 2 ** (7 * length_width) - 1
    length = int.from_bytes(header[id_width:header_width]) & all_ones
    # A recording that was streamed states no length for its outer elements, so those are stepped into.
    return header_width if length == all_ones else header_width + length
