"""What pictures show, from the annotations of object detection: COCO JSON, YOLO, Pascal VOC, or a table."""

import json
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import normalize
from xml.etree import ElementTree

import yaml

from interp.core.accepted import accepted_answers
from interp.core.errors import InterpError, InterpWarning, listing
from interp.core.names import composed
from interp.media.dialects import Dialect
from interp.media.images import IMAGE_SUFFIXES
from interp.media.rows import Row
from interp.media.tables import Table, read_rows
from interp.media.text import read_text
from interp.media.video_paths import VideoFinder

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the picture."""

_FILE_COLUMNS = ("video", "image", "photo", "picture", "file", "file_name", "filename", "path")
_OBJECT_COLUMNS = ("objects", "object", "labels", "label", "classes", "class", "category", "tags")
_NAME_FILES = ("*.yaml", "*.yml", "classes.txt", "*.names")


def area(box: Box) -> float:
    """The share of the picture that a box covers."""
    return (box[2] - box[0]) * (box[3] - box[1])


@dataclass(eq=False)
class Annotated:
    """A picture or a video, with the boxes of each object that it shows. An object may have none.

    An object that is `unclear` is there, but is no good to ask about. `groups` has the kinds that the file states.
    """

    path: Path
    boxes: dict[str, list[Box]] = field(default_factory=dict)
    unclear: set[str] = field(default_factory=set)
    groups: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, box: Box | None = None) -> str:
        noun = " ".join(normalize("NFKC", name).replace("_", " ").lower().split()).rstrip(".")
        self.boxes.setdefault(noun, []).extend([box] if box else [])
        return noun


def read_objects(annotations: Table, images: Path | None) -> list[Annotated]:
    """Read the annotations of every picture that is found, in the order of the pictures' paths."""
    path = Path(annotations).expanduser().absolute() if isinstance(annotations, str | Path) else None
    if path is not None and not path.exists():
        raise InterpError(f"there is no file or folder at {annotations}; check the path")
    folder = images or (path and (path if path.is_dir() else path.parent))
    if folder and not folder.is_dir():
        raise InterpError(f"there is no folder of pictures at {folder}; check the path")
    try:
        entries = None if path is None or folder is None else _detections(path)
        found = _from_table(annotations, folder) if entries is None or folder is None else _located(entries, folder)
    except (KeyError, TypeError, IndexError, AttributeError, ZeroDivisionError) as error:
        raise InterpError(f"{path} is not laid out as COCO, YOLO or VOC annotations are: {error!r}") from error
    return sorted(found, key=lambda each: str(each.path))


def _detections(path: Path) -> list[Annotated] | None:
    """Read any format but a table. Each entry's path is as the annotations name it."""
    if path.suffix.lower() == ".xml" or (path.is_dir() and any(path.rglob("*.xml"))):
        return [_voc(file) for file in (sorted(path.rglob("[!.]*.xml")) if path.is_dir() else [path])]
    if path.suffix.lower() in (".yaml", ".yml"):
        return list(_yolo(path.parent, _class_names(path)))
    if path.is_dir():
        places = [folder.glob(pattern) for folder in (path, *path.parents[:2]) for pattern in _NAME_FILES]
        for file in (file for place in places for file in sorted(place)):
            if names := _class_names(file):
                return list(_yolo(path, names))
        raise InterpError(
            f"{path} has no VOC files, and no data.yaml or classes.txt that names YOLO's classes; add one"
        )
    if path.suffix.lower() == ".json" and re.search(r'"categories"\s*:', text := read_text(path)):
        try:
            content = json.loads(text)
        except json.JSONDecodeError as error:
            raise InterpError(f"{path} is not JSON ({error}); export it again") from error
        return _coco(content) if "images" in content and "annotations" in content else None
    return None


def _coco(content: dict[str, Any]) -> list[Annotated]:
    """Both instances and panoptic segments. Stuff, such as sky, is no object."""
    categories = {each["id"]: each for each in content["categories"]}
    images = {each["id"]: each for each in content["images"]}
    entries = {number: Annotated(Path(each["file_name"].replace("\\", "/"))) for number, each in images.items()}
    for annotation in content["annotations"]:
        entry, image = entries[annotation["image_id"]], images[annotation["image_id"]]
        for segment in annotation.get("segments_info", [annotation]):
            category = categories[segment["category_id"]]
            if not category.get("isthing", True):
                continue
            box = None
            if segment.get("bbox") and image.get("width"):
                x, y, width, height = map(float, segment["bbox"])
                box = _in_shares((x, y, x + width, y + height), image["width"], image["height"])
            noun = entry.add(category["name"], box)
            entry.groups[noun] = category.get("supercategory") or ""
    return list(entries.values())


def _in_shares(edges: Box, width: float, height: float) -> Box:
    return edges[0] / width, edges[1] / height, edges[2] / width, edges[3] / height


def _voc(file: Path) -> Annotated:
    try:
        root = ElementTree.parse(file).getroot()
        entry = Annotated(Path(file.name))
        if name := root.findtext("filename", "").strip():
            entry.path = Path(name.replace("\\", "/"))
        size = [float(root.findtext(f"size/{side}") or 0) for side in ("width", "height")]
        clear = set()
        for each in root.findall("object"):
            box = None
            if all(size) and each.find("bndbox") is not None:
                left, top, right, bottom = (float(each.findtext(f"bndbox/{edge}", "")) for edge in _VOC_EDGES)
                box = _in_shares((left, top, right, bottom), *size)
            noun = entry.add(each.findtext("name", ""), box)
            clear |= set() if each.findtext("difficult", "0").strip() == "1" else {noun}
    except (ElementTree.ParseError, ValueError) as error:
        raise InterpError(f"{file} is not a VOC annotation ({error}); correct or remove it") from error
    entry.unclear = set(entry.boxes) - clear
    return entry


_VOC_EDGES = ("xmin", "ymin", "xmax", "ymax")


def _class_names(file: Path) -> dict[int, str]:
    if file.suffix.lower() not in (".yaml", ".yml"):
        return dict(enumerate(read_text(file).strip().splitlines()))
    try:
        content = yaml.load(read_text(file), yaml.BaseLoader)  # Every value stays text, so "no" is no Boolean.
    except yaml.YAMLError as error:
        raise InterpError(f"{file} is not YAML ({error}); correct it") from error
    names = content.get("names", []) if isinstance(content, dict) else []
    return {int(key): name for key, name in names.items()} if isinstance(names, dict) else dict(enumerate(names))


def _yolo(folder: Path, names: dict[int, str]) -> Iterator[Annotated]:
    """A line is a class and a box's centre and size, with any confidence after it, or a class and a polygon."""
    files = [file for file in sorted(folder.rglob("[!.]*.txt")) if file.name != "classes.txt"]
    for file in [file for file in files if "labels" in file.relative_to(folder).parts] or files:
        entry = Annotated(file)
        for number, line in enumerate(read_text(file).splitlines() if file.stat().st_size else (), start=1):
            if not line.strip():
                continue
            try:
                kind, *values = map(float, line.split())
                name = names[int(kind)]
                x, y, width, height = values[:4]
            except (ValueError, KeyError) as error:
                raise InterpError(
                    f"{file}, line {number}: expected one of the {len(names)} classes' numbers and a box; correct it"
                ) from error
            box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
            if len(values) > 5 and len(values) % 2 == 0:
                box = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
            if not all(-0.5 <= edge <= 1.5 for edge in box):
                raise InterpError(f"{file}, line {number}: YOLO's boxes are shares of the picture, and this is not")
            entry.add(name, box)
        yield entry


def _located(entries: list[Annotated], folder: Path) -> list[Annotated]:
    """Find each picture by its name. Of several, the one in folders most like the annotation's is meant."""
    by_stem = defaultdict(list)
    for parent, _, names in os.walk(folder, followlinks=True):
        for file in (Path(parent, name) for name in names):
            if file.suffix.lower() in IMAGE_SUFFIXES:
                by_stem[composed(file.stem)].append(file)
    found: dict[Path, Annotated] = {}
    lost = []
    for entry in entries:
        named = entry.path
        fits = {
            file.resolve(): (file.name == named.name, len({*file.parts[:-1]} & {*named.parts[:-1]}))
            for file in by_stem.get(composed(named.stem), ())
        }
        best = [file for file, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1:
            raise InterpError(f"{named.name} may annotate any of {listing(map(str, best))}; name one folder of images")
        if best and best[0] in found:
            raise InterpError(f"{best[0]} is annotated twice; give the annotations of one task and one split")
        if best:
            entry.path, found[best[0]] = best[0], entry
        else:
            lost.append(named.name)
    if not found:
        raise InterpError(f"none of the {len(entries)} annotated pictures is in {folder}; name theirs with --images")
    if lost:
        message = f"{len(lost)} annotations have no picture in {folder}, and are left out: {listing(lost, 3)}"
        warnings.warn(message, InterpWarning, stacklevel=1)
    return list(found.values())


def _from_table(table: Table, folder: Path | None) -> list[Annotated]:
    """A row names a file, and one object or several. Several rows may name one file."""
    rows = read_rows(table, (*_FILE_COLUMNS, *_OBJECT_COLUMNS), Dialect())
    finder = VideoFinder(str(folder) if folder else None)
    file_column, object_column = (_one_of(rows, names) for names in (_FILE_COLUMNS, _OBJECT_COLUMNS))
    entries: dict[Path, Annotated] = {}
    for row in rows:
        if row.problem or not row.cells.get(file_column):
            raise InterpError(row.problem or f"{row.place}: {file_column} is empty; name a file")
        path = finder.path_of(Row(row.place, {"video": row.cells[file_column]}, file=row.file)).resolve()
        entry = entries.setdefault(path, Annotated(path))
        for listed in accepted_answers(row.cells.get(object_column, "")):
            for name in filter(str.strip, re.split(r"[,;|\n]", listed)):
                if name.strip().isdigit():
                    raise InterpError(f"{row.place}: the object {name.strip()} is a number; give its name")
                entry.add(name)
    return list(entries.values())


def _one_of(rows: list[Row], names: tuple[str, ...]) -> str:
    """The first name is the usual one, and wins over the others."""
    present = [name for name in names if any(name in row.cells for row in rows)]
    if len(present) != 1 and names[0] not in present:
        raise InterpError(f"the table must have one of the columns {listing(names, 9)}, and it has {len(present)}")
    return present[0]
