"""Tables as people save them."""

import codecs
import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import interp
from interp.core import limits
from interp.core.cells import as_csv
from interp.media.tables import Dialect, read_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*read as Windows-1252")
HEADER = ["id", "video", "question", "answer", "condition", "pair", "start", "camera"]
ROWS = [
    ["007", "clips/café.mp4", "Left, or right?", "None", "control", "1", "0.5", "NA"],
    ["008", "clips/café.mp4", 'Is "it" red; or not?', "2.5", "void", "1", "61.25", "b"],
]


def saved(rows, separator=",", ending="\n", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending, **options).writerows(rows)
    return text.getvalue()


def changed(old, new, separator=","):
    return saved([[cell.replace(old, new) for cell in row] for row in (HEADER, *ROWS)], separator)


CLEAN = saved([HEADER, *ROWS])
FORMS = {
    "a mark": codecs.BOM_UTF8 + CLEAN.encode(),
    **{name: CLEAN.encode(name) for name in ("utf-16", "utf-32", "cp1252")},
    **{f"separated by {each!r}": saved([HEADER, *ROWS], each) for each in ";\t|"},
    **{f"lines end in {each!r}": saved([HEADER, *ROWS], ending=each) for each in ("\r\n", "\r")},
    "decimal commas": changed(".5", ",5", ";").replace("61.25", "61,250"),
    "quoted decimal commas": changed("0.5", "0,5"),
    "a time": changed("61.25", "1:01.25"),
    "a hint": "sep=;\n" + saved([HEADER, *ROWS], ";"),
    "titles": saved([["Clips, take 2; final"], [], ["by", "video", ""], HEADER, [""] * 8, *ROWS, []], ";"),
    "a margin": saved([["", *row, ""] for row in (HEADER, *ROWS)]),
    "capitals and spaces": saved([[f" {name.upper()}\xa0" for name in HEADER], *ROWS]).replace("void", " Void "),
    "spaces before quotes": saved([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "backslashes": changed("clips/", ".\\clips\\"),
    "decomposed accents": changed("é", "e\u0301"),
    "two files joined": saved([HEADER, ROWS[0]]) + "\ufeff" + saved([HEADER, ROWS[1]]),
    "tabs with no quoting": "\n".join("\t".join(row) for row in (HEADER, *ROWS)),
    "a separator after every row": saved([HEADER, *([*row, ""] for row in ROWS)]),
    "JSON Lines": pd.DataFrame(ROWS, columns=HEADER).to_json(orient="records", lines=True),
}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips" / "café.mp4").touch()

    def read(content, **options):
        (tmp_path / "m.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return list(interp.read_manifest(tmp_path / "m.csv", **options))

    return read


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_file_reads_as_the_clean_one(read, form):
    clean = read(CLEAN)
    assert [(c.id, c.answer, c.video.start, c.extra) for c in clean] == [
        ("007", "None", 0.5, {"camera": "NA"}),
        ("008", "2.5", 61.25, {"camera": "b"}),
    ]
    assert read(FORMS[form]) == clean


def test_a_tab_separated_cell_may_start_with_a_quote(read):
    assert read('video\tquestion\n\t"Stop" is on it?')[0].question == '"Stop" is on it?'


def test_a_users_own_words_are_mapped(read):
    theirs = CLEAN.replace("video", "File name").replace("void", "Hidden").replace("control", "shown")
    mapping = {"columns": {"video": "file NAME"}, "conditions": {"void": ["cut", "hidden"], "control": "Shown"}}
    assert read(theirs, **mapping) == read(CLEAN)
    assert read(CLEAN, columns={"answer": "camera"})[0].extra == {"original_answer": "None"}
    russian = changed("Left", "Налево").replace("é", "\u0301").replace("clips/caf\u0301.mp4", "").encode("cp1251")
    assert read(russian, encoding="cp1251")[0].question == "Налево, or right?"
    with pytest.warns(interp.InterpWarning, match=r"line 2: the text is not UTF-8.*'Íàëåâî'.*--encoding"):
        read(russian)
    with pytest.warns(interp.InterpWarning, match="Windows-1252, as in 'café'"):
        read(FORMS["cp1252"])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (changed("61.25", "1,500"), {}, "line 3: start is '1,500'"),
        (CLEAN.replace('"Left, or right?"', "Left, or right?"), {}, "line 2: 9 cells under 8 names"),
        (CLEAN + "009,clips/café.mp4,Red, or blue?,,void,2,,\n", {}, "line 4: 9 cells under 8 names"),
        ('[{"video": ""}]', {}, "item 1: neither a video nor a question"),
        (CLEAN + '009,"open', {}, "line 4: unexpected end"),
        (CLEAN.replace("void", "hidden"), {}, "--condition void=hidden"),
        (CLEAN.replace("video", "file"), {}, "--column video=file"),
        (CLEAN, {"columns": {"video": "file"}}, "no column 'file'"),
        (CLEAN, {"columns": {"file": "video"}}, "unknown column 'file'"),
        (CLEAN.replace("clips/", "x" * 300), {}, r"no video at .*\(and 1 more"),
        (CLEAN.encode() + b"\x81", {}, "neither whole Unicode text nor Windows-1252.*--encoding"),
        (b"PK\x03\x04", {}, "save the sheet as CSV"),
    ],
)
def test_an_ambiguous_file_is_refused_by_its_cause(read, content, options, message):
    with pytest.raises(interp.InterpError, match=message):
        read(content, **options)


def test_too_many_rows_are_refused_and_long_cells_are_not(read, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "rows in a table", 2)
    assert len(read(changed("Left", "a line\n" * 30_000))[0].question) > 200_000
    with pytest.raises(interp.InterpError, match="rows in a table is past the limit of 2"):
        read(CLEAN + saved([["009", *ROWS[0][1:]]]))


cells = st.text(st.sampled_from("ab01é中 ,;|\t\r\n\"'=+-@\\"), max_size=8).map(str.strip)
tables = st.lists(st.tuples(cells, cells), min_size=1, max_size=5)


def read_back(folder, content):
    (folder / "t.csv").write_bytes(content)
    return [
        (row.cells["question"], row.cells["note"]) for row in read_rows(folder / "t.csv", ("id", "question"), Dialect())
    ]


@given(tables, st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.booleans())
def test_any_cells_survive_any_dialect(tmp_path_factory, rows, separator, encoding, titled):
    rows = [(a.lstrip("'").strip(), b.lstrip("'").strip()) for a, b in rows]
    lines = [*[["A title"], []] * titled, ["ID", "Question", "note"], *([n, *row] for n, row in enumerate(rows))]
    assert read_back(tmp_path_factory.mktemp("t"), saved(lines, separator, "\r\n").encode(encoding)) == rows


@given(tables)
def test_what_we_write_holds_no_formula_and_reads_back_unchanged(tmp_path_factory, rows):
    rows = [*rows, ("=1+1", "'=1+1")]
    text = as_csv(pd.DataFrame(rows, columns=["question", "note"]).assign(id=range(len(rows))))
    assert not any(cell.startswith(("=", "@")) for row in csv.reader(io.StringIO(text, newline="")) for cell in row)
    assert read_back(tmp_path_factory.mktemp("t"), text.encode()) == rows
