"""A sheet is read as it looks, or refused by the cell that cannot be read."""

import re
import zipfile
from datetime import time, timedelta

import openpyxl
import pandas as pd
import pytest
from openpyxl.drawing.image import Image as Drawing
from PIL import Image

import interp

HEADER = ["video", "question", "answer"]


@pytest.fixture
def path(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.mp4").write_text(name)
    return tmp_path / "clips.xlsx"


def sheet_of(*rows):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


def read(sheet, path, *edits):
    """Each edit is a pattern in the workbook's XML, and what replaces it."""
    sheet.parent.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            for old, new in edits:
                content = re.sub(old, new, content)
            archive.writestr(name, content)
    return interp.read_manifest(path)


def test_an_index_that_pandas_merged_is_in_every_row(path):
    table = pd.DataFrame({"dataset": list("xxxy"), "video": ["a.mp4", "a.mp4", "b.mp4", "b.mp4"], "id": list("1234")})
    table = table.assign(question="Why?", condition="control", answer=["a", "b", "c", "d"], response="a")
    table.to_csv(twin := path.with_suffix(".csv"), index=False)
    table.set_index(["dataset", "video", "id"]).to_excel(path)
    assert list(interp.read_manifest(path)) == list(interp.read_manifest(twin))
    assert interp.read_answers(path).equals(interp.read_answers(twin))


def test_a_title_and_a_header_may_be_merged(path):
    sheet = sheet_of(
        ["Our clips"], [*HEADER, "Options"], [None, None, None, "A", "B"], ["a.mp4", "Why?", "B", "x", "y"]
    )
    for cells in ("A1:E1", "A2:A3", "B2:B3", "C2:C3", "D2:E2"):
        sheet.merge_cells(cells)
    assert read(sheet, path).column("question").tolist() == ["Why?\nA. x\nB. y\nWhich option is it?"]
    sheet.merge_cells("B4:C4")
    with pytest.raises(interp.InterpError, match="row 4: a merged cell lies across"):
        read(sheet, path)


@pytest.mark.parametrize("saved", [b"<v></v>", b"<v>0</v>"], ids=["openpyxl", "XlsxWriter"])
@pytest.mark.parametrize("row", [['="a"&".mp4"', "Why?"], ["a.mp4", "Why?", "=1+1"], ["=A2", "=B2"]])
def test_a_formula_with_no_saved_value_is_refused(path, row, saved):
    with pytest.raises(interp.InterpError, match="row 3: a formula has no saved value"):
        read(sheet_of(HEADER, ["b.mp4", "How?"], row), path, (rb"</f><v ?/?>(</v>)?", b"</f>" + saved))


def test_a_formula_with_a_saved_value_gives_it(path):
    sheet = sheet_of([*HEADER, "note"], ["=X", "How many?", "=Y", "=Z"])
    edits = [(b' fullCalcOnLoad="1"', b""), (rb"</f><v ?/?>(</v>)?", b"</f>"), (b"<f>Y</f>", b"<f>Y</f><v>0</v>")]
    edits += [(b"><f>X</f>", b' t="str"><f>X</f><v>a.mp4</v>'), (b"><f>Z</f>", b' t="str"><f>Z</f><v></v>')]
    (clip,) = read(sheet, path, *edits)
    assert (clip.video.path.name, clip.answer, clip.extra) == ("a.mp4", "0", {"note": ""})


def test_a_picture_over_a_cell_is_not_lost_in_silence(path):
    Image.new("RGB", (4, 4)).save(picture := path.with_name("p.png"))
    sheet = sheet_of(["question", "shown"], ["Why?"])
    sheet.add_image(Drawing(picture), "B2")
    with pytest.raises(interp.InterpError, match="row 2: a picture floats"):
        read(sheet, path)


@pytest.mark.parametrize(
    ("value", "number_format", "shown", "seconds"),
    [
        (time(1, 30), "h:mm", "1:30", 90),
        (time(1, 30), "[h]:mm", "1:30", 90),
        (time(1, 30), "[$-en-US]hh:mm;@", "01:30", 90),
        (timedelta(hours=25, minutes=30), "[hh]:mm", "25:30", 1530),
        (time(0, 1, 30, 500_000), "mm:ss.0", "01:30.5", 90.5),
        (time(1, 1, 30), "[m]:ss", "61:30", 3690),
        (time(0, 1, 30), "h:mm:ss", "0:01:30", 90),
        (time(1, 30), "[h]:mm:ss", "1:30:00", 5400),
        (time(13, 30), "h:mm AM/PM", "1:30 PM", None),
        (time(1, 30), "mm:ss", "1:30:00 shown as 30:00", None),
        (time(0, 1, 30), "h:mm", "0:01:30 shown as 0:01", None),
    ],
)
def test_a_time_is_read_as_it_is_shown(path, value, number_format, shown, seconds):
    sheet = sheet_of([], [None, "video", "start"], [None, "a.mp4", value])
    sheet["C3"].number_format = number_format
    if seconds:
        assert read(sheet, path)[0].video.start == seconds
    else:
        with pytest.raises(interp.InterpError, match=f"start is '{shown}'"):
            read(sheet, path)
    sheet["C2"] = "answer"
    assert read(sheet, path)[0].answer == shown


@pytest.mark.parametrize("dimension", [b"", b'<dimension ref="A1:C2"/>'])
def test_a_far_cell_is_past_the_limit_whatever_the_sheet_says_of_its_size(path, dimension):
    sheet = sheet_of(HEADER, ["a.mp4", "Why?"])
    sheet["XFD1048576"].number_format = "0.0"
    assert len(read(sheet, path)) == 1
    sheet["XFD1048576"] = "stray"
    with pytest.raises(interp.InterpError, match=r"row 1048576 and column 16384: .* past the limit"):
        read(sheet, path, (b"<dimension [^>]*>", dimension))
