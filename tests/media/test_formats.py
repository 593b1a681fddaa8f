"""Tables in the formats that benchmarks are published in."""

import base64
import gzip
import io
import json
import zipfile

import numpy as np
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
    "lists.json": lambda path: path.write_text(json.dumps({key: [row[key] for row in RECORDS] for key in RECORDS[0]})),
    "split.json": lambda path: TABLE.assign(size=["2", None, "2.5"]).to_json(path, orient="split"),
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


@pytest.mark.parametrize("table", [TABLE, TABLE.set_index("id"), FLAT.convert_dtypes()])
def test_so_does_a_dataframe(table):
    assert cells(interp.read_manifest(table)) == EXPECTED


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("what", "limit"), [("rows in a table", 2), ("values in a table", 12), ("bytes of text", 50)])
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


@pytest.mark.parametrize("form", ["table.parquet", "table.parquet/**/*.parquet"])
def test_partitioned_parquet_keeps_the_columns_in_its_folders_names(tmp_path, form):
    (tmp_path / "a.mp4").touch()
    rows = [("1", "a/b c", "control"), ("2", "a/b c", "void"), ("3", "é=1", "control")]
    table = pd.DataFrame(rows, columns=["id", "dataset", "condition"])
    table = table.assign(video="a.mp4", pair="p", question="Why?", answer="wind", response="rain")
    table.to_parquet(tmp_path / "table.parquet", partition_cols=["dataset", "condition"])
    clips = interp.read_manifest(tmp_path / form)
    assert sorted((clip.id, clip.dataset, clip.condition) for clip in clips) == rows
    assert {clip.video.path for clip in clips} == {tmp_path / "a.mp4"}
    assert sorted(interp.read_answers(tmp_path / form)[["id", "dataset", "condition"]].itertuples(index=False)) == rows


ASKED = {"v1": {"speed": ["a?", "b?"], "order": ["c?"]}, "v2": {"order": ["d?"]}}


def nested(leaf):
    return {video: {topic: leaf(texts) for topic, texts in topics.items()} for video, topics in ASKED.items()}


def as_objects(texts):
    return [{"question": text, "answer": text[0]} for text in texts]


NESTINGS = {
    "by video and topic": nested(as_objects),
    "under a name": {"version": "1", "database": nested(as_objects)},
    "by number": nested(lambda texts: dict(enumerate(as_objects(texts)))),
    "as lists": nested(lambda texts: {"question": texts, "answer": [text[0] for text in texts]}),
    "in fields": [
        {"id": 1, "video": video, "topics": [{"topic": topic, "qa": rows} for topic, rows in topics.items()]}
        for video, topics in nested(as_objects).items()
    ],
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_nested_questions_are_rows_with_their_video_and_topic(tmp_path, nesting):
    for video in ASKED:
        (tmp_path / f"{video}.mp4").touch()
    (tmp_path / "q.json").write_text(json.dumps(NESTINGS[nesting]))
    clips = interp.read_manifest(tmp_path / "q.json", videos=tmp_path)
    topics = [topic for clip in clips for topic in clip.extra.values() if topic in ("speed", "order")]
    assert [(clip.video.path.stem, clip.question, clip.answer) for clip in clips] == [
        (video, f"{letter}?", letter) for video, letter in zip(["v1", "v1", "v1", "v2"], "abcd", strict=True)
    ]
    assert topics == ["speed", "speed", "order", "order"]
    with pytest.raises(interp.InterpError, match="--videos"):
        interp.read_manifest(tmp_path / "q.json")


def test_nested_responses_are_found_by_the_users_names(tmp_path):
    (tmp_path / "r.json").write_text(json.dumps(nested(lambda texts: [{"Q": text, "said": "x"} for text in texts])))
    columns = {"id": "table_row", "question": "Q", "response": "said", "scene": "key", "dataset": "key_2"}
    table = interp.read_answers(tmp_path / "r.json", columns=columns, constants={"condition": "void", "answer": ""})
    assert table[["scene", "dataset", "question"]].to_numpy().tolist() == [
        [video, topic, text] for video, topics in ASKED.items() for topic, texts in topics.items() for text in texts
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"question": ["a?", "b?"], "answer": ["a"]}', "lists differ in length"),
        ('{"v": [{"question": "a?"}], "v": [{"question": "b?"}]}', "the key 'v' 2 times"),
        ('{"train": {"1": {"question": "a?"}}, "test": {"1": {"question": "b?"}}}', "'train', 'test'.*--part"),
        ('{"1": {"question": "a?"}, "2": {"question": "b?"}, "3": {"qestion": "c?"}}', "item 3: neither"),
        ('[{"video": "a.mp4", "qa": [{"Q": "a?"}]}]', "'qa' lists objects.*--column question=KEY"),
        ('{"video_id": "x", "questions": [{"question": "a?"}]}', "--column video=video_id"),
    ],
)
def test_json_that_would_lose_something_is_refused(tmp_path, text, message):
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(interp.InterpError, match=message):
        interp.read_manifest(tmp_path / "t.json")


@pytest.mark.parametrize(
    ("pattern", "hinted"),
    [
        ("{hint} {question}", "Look up. Why?"),
        ("Hint: {hint}\n{question}", "Hint: Look up.\nWhy?"),
        ("{question} (a hint: {hint})", "Why? (a hint: Look up.)"),
    ],
)
def test_only_some_rows_may_have_a_hint(pattern, hinted):
    table = pd.DataFrame({"hint": ["Look up.", None, "Look down."], "question": ["Why?", "How?", None]})
    assert interp.read_manifest(table[:2], columns={"question": pattern}).column("question").tolist() == [
        hinted,
        "How?",
    ]
    with pytest.raises(interp.InterpError, match="row 3: question is empty"):
        interp.read_manifest(table, columns={"question": pattern})


def in_base64(pixels, kind="PNG"):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    return base64.b64encode(file.getvalue()).decode()


def test_vlmevalkits_table_gives_its_pictures_hints_and_options(tmp_path):
    pixels = noise_video(0, frames=3)
    images = [in_base64(pixels[0]), f"data:image/bmp;base64,{in_base64(pixels[1], 'BMP')}", [in_base64(pixels[2])], 8]
    table = pd.DataFrame({"index": [7, 8, 9, 10], "question": "Why?", "hint": ["Look.", None, None, None]})
    table.assign(A="wind", B="rain", C=None, answer="B", image=images).to_csv(tmp_path / "t.tsv", sep="\t", index=False)
    clips = interp.read_manifest(tmp_path / "t.tsv")
    assert np.array_equal([clip.video.sample(1).pixels[0] for clip in clips], pixels[[0, 1, 2, 1]])
    asked = "Why?\nA. wind\nB. rain\nWhich option is it?"
    assert clips.column("question").tolist() == [f"Look.\n{asked}", asked, asked, asked]


@pytest.mark.parametrize(
    "huge", ["x" * 50_000, "a b " * 12_000, "/9j/" + "A" * 50_001], ids=["word", "prose", "base64"]
)
@pytest.mark.parametrize("column", ["video", "start", "condition", "manifest_version", "id", "options", "answer"])
def test_no_error_prints_a_huge_cell(tmp_path, column, huge):
    (tmp_path / "a.mp4").touch()
    row = {"video": tmp_path / "a.mp4", "question": "Why?", "options": ["a", "b"], "answer": "a"}
    with pytest.raises(interp.InterpError) as error:
        interp.read_manifest(pd.DataFrame([row | {column: huge}] * 2))
    assert len(str(error.value)) < 600


def test_parquet_is_measured_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("pyarrow.parquet.ParquetFile.iter_batches", None)
    monkeypatch.setitem(LIMITS, "values in a table", 5000)
    monkeypatch.setitem(LIMITS, "bytes of text", 50_000)
    for cell, what in (([0] * 6000, "values in a table"), ([{"text": "x" * 1000}] * 60, "bytes of text")):
        pd.DataFrame({"question": ["Why?"], "more": [cell]}).to_parquet(tmp_path / "t.parquet")
        with pytest.raises(interp.InterpError, match=f"{what} is past the limit"):
            interp.read_manifest(tmp_path / "t.parquet")


def test_json_is_measured_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "rows and other objects in JSON", 10)
    (tmp_path / "t.json").write_text("[" + "{}," * 11 + "never parsed")
    with pytest.raises(interp.InterpError, match="11 rows and other objects in JSON is past the limit"):
        interp.read_manifest(tmp_path / "t.json")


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
