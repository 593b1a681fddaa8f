"""Reading a text file in the encoding that it was saved in."""

import codecs
import re
import warnings
from pathlib import Path

from interp.core.errors import InterpError, InterpWarning
from interp.core.limits import require_within

_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF32_BE: "utf-32", codecs.BOM_UTF8: "utf-8"}
_MARKS |= {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ADVICE = "save it as UTF-8, or name its encoding (--encoding cp1251, for one)"


def read_text(path: Path, encoding: str | None = None) -> str:
    """UTF-8, UTF-16 or UTF-32; else Windows-1252, with a warning, if that gives plausible Western text."""
    if not path.is_file():
        raise InterpError(f"there is no file at {path}; check the path")
    require_within(path, "bytes of text", path.stat().st_size, "split it")
    content = path.read_bytes()
    if content.startswith(_WORKBOOKS):
        raise InterpError(f"{path} is a workbook or an archive; save the sheet as CSV")
    known = next((name for mark, name in _MARKS.items() if content.startswith(mark)), encoding or _unmarked(content))
    try:
        text = content.decode(known or "utf-8")
    except LookupError as error:
        raise InterpError(f"unknown encoding {encoding!r}; name one such as cp1252 or shift_jis") from error
    except UnicodeError as error:
        if known:
            raise InterpError(f"{path} is not whole {known} text ({error}); {_ADVICE}") from error
        text = _western(path, content)
    if "\0" in text:
        raise InterpError(f"{path} is not text (it holds null bytes); {_ADVICE}")
    # Files that were joined end to end have a mark at the start of each part.
    return re.sub("(?m)^\ufeff+", "", text)


def _unmarked(content: bytes) -> str | None:
    """UTF-16 with no mark shows as a zero in every other byte of the header."""
    for start, name in enumerate(("utf-16-be", "utf-16-le")):
        if len(content) > 1 and not content[start:8:2].strip(b"\0"):
            return name
    return None


def _western(path: Path, content: bytes) -> str:
    text = content.decode("cp1252", errors="replace")
    word = re.search(r"[A-Za-z]*[^\0-\x7f]+[A-Za-z]*", text)
    assert word is not None
    line = f"{path}, line {text.count(chr(10), 0, word.start()) + 1}"
    # Other alphabets come out as runs of accented letters, and a UTF-8 file with a stray byte as pairs like Ã©.
    if re.search("[À-ÿ]{4}|[Â-Ã][\xa0-¿]|â€|\ufffd|[^\0-\x7f]{6}|[ƒ‚][@-~][ƒ‚]", text):
        raise InterpError(f"{line}: the text is not UTF-8, and reads as {word[0]!r} in Windows-1252; {_ADVICE}")
    message = (
        f"{line}: the text is not UTF-8, so it is read as Windows-1252, as in {word[0]!r}; if that is wrong, {_ADVICE}"
    )
    warnings.warn(message, InterpWarning, stacklevel=2)
    return text
