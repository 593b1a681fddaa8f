"""Tables in the formats that benchmarks are published in."""

import gzip
import json
import zipfile
from datetime import time

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from samples import noise_video

import interp
from interp.core.limits import LIMITS
from interp.media.video import write_lossless

RECORDS = [
    {"id": "007", "pair": 1, "condition": "control", "question": "What is it?", "answer": ["ball", "NA"], "size": 2},
    {"id": "008", "pair": 1, "condition": "void", "question": "Whose is it?", "answer": None, "size": None},
    {"id": "009", "pair": 2, "condition": "control", "question": "Combien, é?", "answer": ["2.50"], "size": 2.5},
]
EXPECTED = [
    ("007", "1", "control", "What is it?", '["ball", "NA"]', {"size": "2"}),
    ("008", "1", "void", "Whose is it?", "", {"size": ""}),
    ("009", "2", "control", "Combien, é?", '["2.50"]', {"size": "2.5"}),
]
TABLE = pd.DataFrame(RECORDS)
FLAT = TABLE.assign(answer=[row[4] for row in EXPECTED])
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def cells(clips):
    return [(clip.id, clip.pair, clip.condition, clip.question, clip.answer, clip.extra) for clip in clips]


def write_workbook(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for name, table in sheets.items():
            pd.DataFrame([["Questions, second draft"] * (not table.empty)]).to_excel(
                book, sheet_name=name, header=False, index=False
            )
            table.to_excel(book, sheet_name=name, startrow=2, startcol=1, index=False)


WRITERS = {
    "array.json": lambda path: path.write_text(json.dumps(RECORDS, indent=2)),
    "wrapped.json": lambda path: path.write_text(json.dumps({"dataset": "x", "tags": ["a"], "data": RECORDS})),
    "lines.json": lambda path: path.write_text(LINES),
    "lines.jsonl.gz": lambda path: path.write_bytes(gzip.compress(LINES.encode())),
    "columns.json": lambda path: TABLE.assign(size=["2", None, "2.5"]).to_json(path),
    "plain.parquet": lambda path: TABLE.set_axis([5, 3, 9]).to_parquet(path),
    "indexed.parquet": lambda path: TABLE.set_index("id").to_parquet(path),
    "titled.xlsx": lambda path: write_workbook(
        path, blank=pd.DataFrame(), notes=pd.DataFrame({"by": ["us"]}), clips=FLAT
    ),
    "packed.csv.gz": lambda path: FLAT.assign(size=["2", None, "2.5"]).to_csv(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_clips(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert cells(interp.read_manifest(tmp_path / name)) == EXPECTED


def test_bytes_short_floats_and_an_index_of_even_steps_are_read_alike_from_memory_and_parquet(tmp_path):
    tenths = np.float32([0.1, 2.3])
    columns = {"question": ["é?".encode()] * 70, "size": [*tenths, *np.float32([np.nan] * 68)], "answer": [tenths] * 70}
    table = pd.DataFrame(columns, index=pd.RangeIndex(10, 150, 2, name="id"))
    table.to_parquet(tmp_path / "table.parquet")
    sizes = ["0.1", "2.3", *[""] * 68]
    expected = [(str(10 + 2 * row), "", "", "é?", '["0.1", "2.3"]', {"size": sizes[row]}) for row in range(70)]
    assert cells(interp.read_manifest(table)) == cells(interp.read_manifest(tmp_path / "table.parquet")) == expected


def test_a_time_in_a_workbook_is_read_as_it_is_shown(tmp_path):
    (tmp_path / "a.mp4").touch()
    book = openpyxl.Workbook()
    for row in [[], [None, "video", "start", "end"], [None, "a.mp4", time(1, 30), time(0, 2)]]:
        book.active.append(row)
    book.active["C3"].number_format = "h:mm"  # What Excel makes of a typed 1:30.
    book.save(tmp_path / "clips.xlsx")
    (clip,) = interp.read_manifest(tmp_path / "clips.xlsx")
    assert (clip.video.start, clip.video.end) == (90, 120)


@pytest.mark.parametrize("table", [TABLE, TABLE.set_index("id"), FLAT.convert_dtypes()])
def test_so_does_a_dataframe(table):
    assert cells(interp.read_manifest(table)) == EXPECTED


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("what", "limit"), [("rows in a table", 2), ("bytes of text", 50)])
def test_every_format_keeps_the_limits(tmp_path, monkeypatch, name, what, limit):
    WRITERS[name](tmp_path / name)
    monkeypatch.setitem(LIMITS, what, limit)
    with pytest.raises(interp.InterpError, match=f"{what} is past the limit"):
        interp.read_manifest(tmp_path / name)


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.csv.gz"])
def test_a_small_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    table = pd.DataFrame({"question": ["Why? " * 1000] * 100})
    {"t.parquet": table.to_parquet, "t.xlsx": table.to_excel, "t.csv.gz": table.to_csv}[name](tmp_path / name)
    monkeypatch.setitem(LIMITS, "bytes of text", 100_000)
    assert (tmp_path / name).stat().st_size < 20_000
    with pytest.raises(interp.InterpError, match="bytes of text is past the limit"):
        interp.read_manifest(tmp_path / name)


@pytest.mark.parametrize("name", ["array.json", "lines.jsonl.gz", "plain.parquet", "titled.xlsx"])
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(interp.InterpError, match=f"{name} (cannot be|is not valid)"):
        interp.read_manifest(path)


def test_an_archive_that_is_no_workbook_is_an_error(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
        archive.writestr("notes.txt", "nothing")
    with pytest.raises(interp.InterpError, match="cannot be read as an Excel workbook"):
        interp.read_manifest(tmp_path / "t.xlsx")


def test_one_of_several_sheets_or_lists_must_be_named(tmp_path):
    write_workbook(tmp_path / "t.xlsx", train=FLAT[:2], test=FLAT[2:])
    (tmp_path / "t.json").write_text(json.dumps({"train": RECORDS[:2], "test": RECORDS[2:]}))
    for path in tmp_path.glob("t.*"):
        assert cells(interp.read_manifest(path, part="test")) == EXPECTED[2:]
        for part in (None, "valid"):
            with pytest.raises(interp.InterpError, match=r"'train', 'test'.*--part"):
                interp.read_manifest(path, part=part)
    with pytest.raises(interp.InterpError, match="has no part 'test'"):
        interp.read_manifest(TABLE, part="test")


def test_a_spreadsheets_error_spoils_its_row_alone(tmp_path):
    write_workbook(tmp_path / "t.xlsx", clips=FLAT.replace("Combien, é?", "#NAME?"))
    found = interp.check(tmp_path / "t.xlsx", cache=tmp_path)
    assert cells(found.clips) == EXPECTED[:2]
    assert "sheet 'clips', row 6: a cell holds an error" in found.errors[0]


def test_many_files_are_one_table_whose_paths_start_at_each(tmp_path):
    for number in (10, 9):
        folder = tmp_path / "set [a]" / f"part{number}"
        folder.mkdir(parents=True)
        (folder / f"{number}.json").write_text(json.dumps({"question": "Why?", "tags": ["a"]}, indent=1))
        (folder / f"{number}.png").touch()
    columns = {"video": "{table_name}.png", "dataset": "table_folder", "id": "table_row"}
    clips = interp.read_manifest(tmp_path / "set [a]/*/*.json", columns=columns)
    assert [(clip.id, clip.dataset, clip.video.path.name) for clip in clips] == [
        ("1", "part9", "9.png"),
        ("2", "part10", "10.png"),
    ]
    with pytest.raises(interp.InterpError, match="no file matches"):
        interp.read_manifest(tmp_path / "*.csv")


def test_answers_inside_objects_are_refused_until_their_key_is_named():
    for answer in ({"text": ["a cup", "cup"], "start": [3, 5]}, [{"text": "a cup"}, {"text": "cup"}]):
        table = pd.DataFrame({"question": ["What?"], "answer": [answer]})
        with pytest.raises(interp.InterpError, match="name the key"):
            interp.read_manifest(table)
        assert interp.read_manifest(table, columns={"answer": "answer.text"})[0].answer == '["a cup", "cup"]'
        with pytest.raises(interp.InterpError, match=r"row 1: .* has no 'txt'"):
            interp.read_manifest(table, columns={"answer": "answer.txt"})


def test_each_of_a_lists_numbers_is_an_accepted_answer():
    table = pd.DataFrame({"id": [1], "question": ["How many?"], "truth": [np.array([3.0, np.nan, 7])], "response": "7"})
    answers = interp.read_answers(
        table, columns={"answer": "truth"}, constants={"dataset": "d", "condition": "control"}
    )
    assert interp.judge(answers)["correct"].tolist() == [True]


@pytest.mark.parametrize("column", [{"video_id": "a7"}, {"imgs": "x"}, {"media": "a.JPG"}, {"shown": ["a.png"]}])
def test_a_table_with_signs_of_footage_is_not_taken_for_text(column):
    table = pd.DataFrame([{"question": "Why?"} | column])
    with pytest.raises(interp.InterpError, match=f"--column video={next(iter(column))}"):
        interp.read_manifest(table)
    assert interp.read_manifest(table, constants={"video": ""})[0].video is None


def test_pictures_in_a_dataframe_keep_their_pixels(tmp_path):
    pixels = noise_video(0, frames=2)
    table = pd.DataFrame({"question": ["a", "b"], "image": [Image.fromarray(each) for each in pixels]})
    clips = interp.read_manifest(table, cache=tmp_path)
    assert np.array_equal([clip.video.sample(1).pixels[0] for clip in clips], pixels)


@pytest.mark.slow
@pytest.mark.parametrize("decode", [True, False])
def test_a_hugging_face_dataset_gives_its_pictures_videos_and_class_names(tmp_path, decode):
    import datasets

    videos = [noise_video(seed) for seed in range(3)]
    for number, video in enumerate(videos):
        write_lossless(tmp_path / f"{number}.mp4", video, 2)
        Image.fromarray(video[0]).save(tmp_path / f"{number}.png")

    def media(suffix):
        inside = [{"bytes": (tmp_path / f"{number}{suffix}").read_bytes(), "path": "gone"} for number in (0, 1)]
        return [*inside, {"bytes": None, "path": str(tmp_path / f"2{suffix}")}]

    dataset = datasets.Dataset.from_dict({"video": media(".mp4"), "still": media(".png"), "label": [1, -1, 0]})
    dataset = dataset.cast_column("label", datasets.ClassLabel(names=["walk", "run"]))
    dataset = dataset.cast_column("video", datasets.Video(decode=decode))
    dataset = dataset.cast_column("still", datasets.Image(decode=decode)).select([2, 0, 1])
    dataset.to_parquet(tmp_path / "t.parquet")
    expected = np.array(videos)[[2, 0, 1]]
    for table in (dataset, dataset.to_iterable_dataset(), datasets.DatasetDict(test=dataset), tmp_path / "t.parquet"):
        clips = interp.read_manifest(table, cache=tmp_path)
        assert clips.column("label").tolist() == ["walk", "run", ""]
        assert np.array_equal([clip.video.sample(None).pixels for clip in clips], expected)
        stills = interp.read_manifest(table, columns={"video": "still"}, cache=tmp_path)
        assert np.array_equal([clip.video.sample(None).pixels for clip in stills], expected[:, :1])
    with pytest.raises(interp.InterpError, match="splits 'a', 'b'"):
        interp.read_manifest(datasets.DatasetDict(a=dataset, b=dataset))
