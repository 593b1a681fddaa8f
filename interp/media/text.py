"""Reading a text file in the encoding that it was saved in."""

import gzip
import re
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from interp.core.errors import InterpError, InterpWarning, quoted
from interp.core.limits import LIMITS, require_within

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_WESTERN = "cp1252"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", _WESTERN]
_ADVICE = "save it as UTF-8, or name its encoding (--encoding cp1251, for one)"


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read a file by its byte-order mark, else as the named `encoding`, UTF-8, or Windows-1252 with a warning."""
    content = _read_bytes(path)
    # The sample that it scores is empty, so the first that fits is taken. Its statistics misread short files.
    match = from_bytes(content, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False).best()
    if encoding and not (match and match.bom):
        text = _decoded_as_named(path, content, encoding)
    elif match is None:
        raise InterpError(f"{path} is neither whole Unicode text nor Windows-1252; {_ADVICE}")
    else:
        text = str(match)
    if "\0" in text:
        raise InterpError(f"{path} holds null bytes, so it is no text, or UTF-16 with no byte-order mark; {_ADVICE}")
    if not encoding and match and match.encoding == _WESTERN:
        _warn_of_western_reading(path, text)
    # Files that were joined end to end have a mark at the start of each part.
    return re.sub("(?m)^\ufeff+", "", text) if "\ufeff" in text else text


def _read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise InterpError(f"there is no file at {path}; check the path")
    require_within(path, "bytes of text", path.stat().st_size, "split it")
    content = _unpacked(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    if content.startswith(_WORKBOOK_SIGNATURES):
        raise InterpError(f"{path} is a workbook or an archive; save the sheet as CSV or .xlsx, or unpack it")
    return content


def _unpacked(path: Path) -> bytes:
    try:
        with gzip.open(path) as file:
            content = file.read(LIMITS["bytes of text"] + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InterpError(f"{path} cannot be unpacked ({error}); copy it again") from error
    require_within(f"{path}, unpacked", "bytes of text", len(content), "split it")
    return content


def _decoded_as_named(path: Path, content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding)
    except LookupError as error:
        raise InterpError(f"unknown encoding {encoding!r}; name one such as cp1252 or shift_jis") from error
    except UnicodeError as error:
        raise InterpError(f"{path} is not whole {encoding} text ({error}); {_ADVICE}") from error


def _warn_of_western_reading(path: Path, text: str) -> None:
    """Quote the first word that is not ASCII, since that shows at a glance whether the reading is right."""
    word = re.search(r"[A-Za-z]{0,40}[^\0-\x7f]+[A-Za-z]*", text)
    assert word is not None  # ASCII is read as UTF-8.
    line = text.count("\n", 0, word.start()) + 1
    warnings.warn(
        f"{path}, line {line}: the text is not UTF-8, so it is read as Windows-1252, as in {quoted(word[0])}; "
        f"if that is wrong, {_ADVICE}",
        InterpWarning,
        stacklevel=3,
    )


def line_count(text: str) -> int:
    return max(text.count("\n"), text.count("\r"))


def lines_of(text: str) -> Iterator[str]:
    """Yield each line with its ending, and hold no copy of the others."""
    return (line[0] for line in re.finditer(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++", text))


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number."""
    for number, line in enumerate(lines_of(text), start=1):
        if line.strip():
            yield number, line.rstrip("\r\n")
