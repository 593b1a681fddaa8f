import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import interp
from interp.core.nouns import filled
from interp.media.objects import read_objects

NAMES = ["cat", "dog", "kite", "teddy bear"]
LEFT, RIGHT = (0.125, 0.25, 0.375, 0.75), (0.625, 0.25, 0.875, 0.75)
SHOWN = [
    {"cat": LEFT},
    {"dog": LEFT},
    {"cat": LEFT, "kite": RIGHT},
    {"teddy bear": RIGHT},
    {"dog": RIGHT},
    {"kite": LEFT},
]
WIDTH, HEIGHT = 48, 32


def in_pixels(box):
    return [round(edge * side) for edge, side in zip(box, (WIDTH, HEIGHT) * 2, strict=True)]


@pytest.fixture
def folder(tmp_path):
    """Six pictures, annotated in each format."""
    for name in ("images", "labels", "voc"):
        (tmp_path / name).mkdir()
    coco = {"images": [], "annotations": [], "categories": [{"id": 7 + i, "name": n} for i, n in enumerate(NAMES)]}
    for at, boxes in enumerate(SHOWN):
        pixels = np.random.default_rng(at).integers(0, 100, (HEIGHT, WIDTH, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"images/{at}.png")
        coco["images"].append({"id": 100 - at, "file_name": f"{at}.png", "width": WIDTH, "height": HEIGHT})
        yolo, voc = "", f"<filename>{at}.png</filename><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        for name, box in boxes.items():
            x0, y0, x1, y1 = in_pixels(box)
            bbox = [x0, y0, x1 - x0, y1 - y0]
            coco["annotations"].append({"image_id": 100 - at, "category_id": 7 + NAMES.index(name), "bbox": bbox})
            yolo += f"{NAMES.index(name)} {(box[0] + box[2]) / 2} 0.5 0.25 0.5\n"
            edges = f"<xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
            voc += f"<object><name>{name}</name><bndbox>{edges}</bndbox></object>"
        (tmp_path / f"labels/{at}.txt").write_text(yolo)
        (tmp_path / f"voc/{at}.xml").write_text(f"<annotation>{voc}</annotation>")
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    (tmp_path / "data.yaml").write_text(f"names: {NAMES}")
    table = {"image": [f"{at}.png" for at in range(len(SHOWN))], "objects": [", ".join(each) for each in SHOWN]}
    pd.DataFrame(table).to_csv(tmp_path / "shown.csv", index=False)
    return tmp_path


@pytest.fixture
def unsheeted(monkeypatch):
    monkeypatch.setattr("interp.methods.cross.making.write_cards", lambda *_, **__: [])


def crossed(folder, name="coco.json", **options):
    return interp.cross_annotations(folder / name, folder / "out", images=folder / "images", **options)


@pytest.mark.parametrize("name", ["coco.json", "data.yaml", "labels", "voc", "shown.csv"])
def test_every_format_gives_the_same_objects_and_boxes(folder, name):
    expected = [{noun: [] if name == "shown.csv" else [box] for noun, box in each.items()} for each in SHOWN]
    assert [each.boxes for each in read_objects(folder / name, folder / "images")] == expected


def test_one_object_has_one_name_however_it_is_typed(folder):
    (folder / "shown.csv").write_text("Photo;Labels\n0.png;Teddy_Bear.\n1.png; ｔｅｄｄｙ  bear\n", encoding="utf-8")
    assert [each.boxes for each in read_objects(folder / "shown.csv", folder / "images")] == [{"teddy bear": []}] * 2


@pytest.mark.parametrize("seed", range(5))
def test_a_void_lacks_its_object_and_no_picture_or_question_gives_it_away(folder, unsheeted, seed):
    clips = crossed(folder, masks=False, seed=seed)
    table = clips.table.assign(picture=[int(clip.video.path.stem) for clip in clips])
    is_there = pd.Series([noun in SHOWN[at] for noun, at in zip(table.object, table.picture, strict=True)])
    twins, ordinary = table[table.pair != ""], table[table.pair == ""]
    assert (is_there[twins.index] == (twins.condition == "control")).all()
    for column in ("picture", "question"):
        assert set(twins.condition.eq("void").groupby(twins[column]).mean()) == {0.5}
    assert set(table.groupby("picture").scene.nunique()) == {1}
    assert set(ordinary.condition) == {"control"}
    assert ((ordinary.kind == "ordinary, absent") == (~is_there[ordinary.index] & (ordinary.object != ""))).all()
    assert set(ordinary.answer[ordinary.kind == "ordinary, absent"]) <= {"no", "0", "false", ""}
    assert interp.check(folder / "out/manifest.csv").crossing.crossed.all()


def test_a_cat_is_near_a_dog_and_a_kite_is_far(folder, unsheeted):
    twins = crossed(folder, masks=False).table.query("pair != ''")
    kinds = {frozenset(rows.object): set(rows.kind) for _, rows in twins.groupby("scene")}
    assert kinds.pop(frozenset({"cat", "dog"})) == {"near"} and set().union(*kinds.values()) == {"far"}


def test_a_mask_hides_the_object_and_its_decoy_leaves_it(folder, unsheeted):
    sources = [np.asarray(Image.open(folder / f"images/{at}.png")) for at in range(len(SHOWN))]
    hidden = crossed(folder).where(kind="hidden")
    assert len(hidden) > 8
    for clip in hidden:
        (pixels,) = clip.video.sample(1).pixels
        at = max(range(len(SHOWN)), key=lambda at: (sources[at] == pixels).mean())
        x0, y0, x1, y1 = in_pixels(SHOWN[at][clip.extra["object"]])
        assert (pixels == 128).any()
        assert (pixels[y0:y1, x0:x1] == (128 if clip.condition == "void" else sources[at][y0:y1, x0:x1])).all()


def test_a_corrected_manifest_is_not_replaced(folder, unsheeted):
    first = crossed(folder).table
    assert crossed(folder).table.equals(first)
    with pytest.raises(interp.InterpError, match="would be lost"):
        crossed(folder, seed=1)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("labels/0.txt", "9 0.5 0.5 0.2 0.2", "line 1: expected one of the 4 classes"),
        ("labels/0.txt", "0 24 16 10 10", "shares of the picture"),
        ("voc/0.xml", "<annotation>", "not a VOC annotation"),
        ("shown.csv", "image,objects\n0.png,3\n", "is a number"),
        ("shown.csv", "image,objects\n0.png,cat\n2.png,cat\n", "no two of the 2 pictures"),
    ],
)
def test_bad_annotations_are_named(folder, name, text, message):
    (folder / name).write_text(text)
    with pytest.raises(interp.InterpError, match=message):
        crossed(folder, name.split("/")[0])


@pytest.mark.parametrize(
    ("noun", "expected"),
    [
        ("person", "a person, people"),
        ("umbrella", "an umbrella, umbrellas"),
        ("bus", "a bus, buses"),
        ("puppy", "a puppy, puppies"),
        ("skis", "a pair of skis, skis"),
    ],
)
def test_a_name_gets_its_article_and_plural(noun, expected):
    assert filled("{an object}, {objects}", noun) == expected


@pytest.mark.slow
def test_the_command_takes_the_users_wordings_and_its_sheet_shows_every_question(cli, folder, monkeypatch):
    from interp.report import sheets

    drawn, save = [], sheets._save
    monkeypatch.setattr(sheets, "_save", lambda figure, page: (drawn.extend(figure.texts), save(figure, page)))
    (folder / "mine.txt").write_bytes("\ufeffWhose {object} costs $5?\r\n\r\n".encode())
    common = ["cross", folder / "shown.csv", "--images", folder / "images", "--out", folder / "out", "--wordings"]
    code, printed, _ = cli(*common, folder / "mine.txt")
    clips = interp.read_manifest(printed.strip())
    assert code == 0 and set(clips.where(condition="void").column("wording")) == {"Whose {object} costs $5?"}
    lines = {text.get_text().replace(r"\$", "$") for text in drawn}
    assert lines == {f"{clip.id} {clip.condition if clip.pair else 'ordinary'}: {clip.question}" for clip in clips}
    assert (folder / "out/sheet.png").is_file()
    (folder / "mine.txt").write_text("What is it?")
    assert "no place for the object" in cli(*common, folder / "mine.txt")[2]
