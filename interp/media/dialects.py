"""How a user's table is read: declared once, for Python, the command line and study files. Imports nothing heavy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from interp.core.options import Option, Options


@dataclass(frozen=True)
class Dialect(Options):
    """How a table differs from ours."""

    columns: Annotated[
        Mapping[str, str],
        Option("Your name for a column, or a pattern: video=File, video={id}.mp4.", "--column", form="pairs"),
    ] = field(default_factory=dict)
    conditions: Annotated[
        Mapping[str, str | Sequence[str]],
        Option("A word of yours for a condition: void=hidden.", "--condition", form="groups"),
    ] = field(default_factory=dict)
    encoding: Annotated[str | None, Option("The table's encoding, where it is not Unicode: cp1251.")] = None
    constants: Annotated[
        Mapping[str, str], Option("A column's value in every row: dataset=kitchen.", "--constant", form="pairs")
    ] = field(default_factory=dict)
    part: Annotated[str | None, Option("Which sheet of a workbook, or which list of a JSON file.")] = None
    header: Annotated[Sequence[str], Option("The next column's name, for a file with no header.")] = ()
    choices: Annotated[
        Sequence[str],
        Option("The column that lists a question's options, each of theirs, or none.", by_default="by their names"),
    ] = ()
    answer_form: Annotated[
        str | None,
        Option("How an answer names its option: letter, text, from0 or from1.", by_default="the one that fits"),
    ] = None


@dataclass(frozen=True)
class ManifestDialect(Dialect):
    """How a manifest differs from ours."""

    videos: Annotated[str | None, Option("The folder of the videos.", by_default="the table's")] = None
    label_names: Annotated[str | None, Option("A file that names the classes, where labels are numbers.")] = None
    strips: Annotated[bool, Option("Each image is a strip of square frames.", "--strips")] = False
    text_alone: Annotated[bool, Option("A row with no video is meant to have none.", "--text-alone")] = False


@dataclass(frozen=True)
class Selection(ManifestDialect):
    """Which rows of a manifest are used."""

    where: Annotated[
        Mapping[str, str | Sequence[str]], Option("Use only these rows: camera=left.", "--where", form="groups")
    ] = field(default_factory=dict)


@dataclass(frozen=True)
class Reading(Selection):
    """How the manifest of a study is read."""

    skip_bad: Annotated[bool, Option("Leave out an unusable clip's pair, and go on.", "--skip-bad")] = False
