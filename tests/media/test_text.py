"""Bytes become the text that was saved, or else the user is told."""

import json
import random

import pytest

import interp
from interp.media.text import read_text

WESTERN = ["café", "Größe", "¿Dónde?", "ação", "blåbær på øya", "Þórður", "cœur d’été", "“stop”", "it’s", "5 €", "½"]
ASCII = ["red", "Which bin?", "#!$%^&*~~~", "{[(<>)]}", "# coding: cp1251"]
BEYOND_WESTERN = ["😀🎉", "→ ≤ ∑ √", "中文", "Налево", "Ã©"]

pytestmark = pytest.mark.filterwarnings("error")


def documents(words, count=60):
    """Make CSV, JSON Lines and TOML texts, short and long, that are ASCII but for one word in their last line."""
    rng = random.Random(0)
    for _ in range(count):
        cells = [*rng.choices(ASCII, k=rng.choice([0, 0, 1, 500])), rng.choice(words)]
        as_csv = ["id,question", *(f"{row},{cell}" for row, cell in enumerate(cells))]
        as_json_lines = [json.dumps({"question": cell}, ensure_ascii=False) for cell in cells]
        as_toml = ["# study", *(f'key{row} = "{cell}"' for row, cell in enumerate(cells))]
        yield "\n".join(rng.choice([as_csv, as_json_lines, as_toml])) + rng.choice(["", "\n", "\r\n"])


@pytest.fixture
def read(tmp_path):
    def read(content, encoding=None):
        (tmp_path / "file").write_bytes(content)
        return read_text(tmp_path / "file", encoding)

    return read


@pytest.mark.parametrize("form", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_reads_as_itself_with_a_mark_or_when_named(read, form):
    for text in documents(WESTERN + ASCII + BEYOND_WESTERN):
        marked = f"\ufeff{text}\n".encode(form)
        assert read(text.encode(form), None if form == "utf-8" else form) == text
        assert read(marked + marked) == f"{text}\n{text}\n"
        assert read(marked, "cp1251") == f"{text}\n"


def test_windows_1252_reads_as_itself_with_a_warning_that_names_the_line(read):
    for text in documents(WESTERN, count=200):
        with pytest.warns(interp.InterpWarning, match=f"line {len(text.splitlines())}: .*read as Windows-1252"):
            assert read(text.encode("cp1252")) == text


@pytest.mark.parametrize(("encoding", "words"), [("cp1251", ["я", "Налево"]), ("shift_jis", ["赤", "ボールはどこ、"])])
def test_another_encoding_is_read_when_named_and_never_in_silence_otherwise(read, encoding, words):
    for text in documents(words):
        assert read(text.encode(encoding), encoding) == text
        with pytest.raises((interp.InterpError, interp.InterpWarning), match="--encoding"):
            read(text.encode(encoding))


def test_a_stray_byte_in_utf_8_never_passes_in_silence(read):
    for text in documents(WESTERN):
        for mark in ("", "\ufeff"):
            with pytest.raises((interp.InterpError, interp.InterpWarning), match="--encoding"):
                read(f"{mark}{text}".encode() + b"\xe9")


@pytest.mark.parametrize("place", range(6))
def test_a_null_byte_is_refused_wherever_it_is(read, place):
    for content in (b"id,question\n1,red", b"id,question\n1,blue", b"id,question\n1,caf\xe9"):
        with pytest.raises(interp.InterpError, match="null bytes"):
            read(content[:place] + b"\0" + content[place:])


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"\xd0\xcf\x11\xe0\0\0", None, "workbook"),
        (b"id", "klingon", "unknown encoding 'klingon'"),
        (b"caf\xe9", "utf-8", "not whole utf-8 text"),
        (b"i\0d\0", None, "UTF-16 with no byte-order mark"),
        (b"i\0d\0", "cp1252", "null bytes"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_by_its_cause(read, content, encoding, message):
    with pytest.raises(interp.InterpError, match=message):
        read(content, encoding)
