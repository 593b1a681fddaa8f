"""The classes that a model chooses between."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from interp.core.clips import ClipSet
from interp.core.errors import InterpError, listing
from interp.core.names import composed

_MOST_LISTED = 20


@dataclass(frozen=True)
class Classes:
    """Class names, and the templates that put a name into words, each with one `{}`."""

    names: tuple[str, ...]
    templates: tuple[str, ...]

    def __post_init__(self) -> None:
        require_class_names(self.names)
        if not self.templates or any(template.count("{}") != 1 for template in self.templates):
            raise InterpError(f"the templates are {listing(self.templates)}; each needs one {{}} for the class name")

    @property
    def phrases(self) -> list[str]:
        """The names as a model reads them: folders are often named `playing_guitar`."""
        return [name.replace("_", " ") for name in self.names]

    @property
    def texts(self) -> list[str]:
        """Every template for the first class, then every template for the second, and so on."""
        return [template.replace("{}", phrase) for phrase in self.phrases for template in self.templates]

    @property
    def question(self) -> str:
        """What a generative model is asked about a clip that has no question of its own."""
        if len(self.names) > _MOST_LISTED:
            return "Name the action in this video."
        *others, last = sorted(self.phrases)
        return f"Which of these does the video show: {', '.join(others)} or {last}?"


def require_class_names(names: tuple[str, ...]) -> None:
    if len(names) < 2:
        raise InterpError(f"there is only one class ({listing(names)}); a classifier needs at least two to choose from")
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InterpError(f"the class list holds {listing(repeated)} more than once; name each class once")


def label_numbers(clips: ClipSet, classes: Classes) -> Int[np.ndarray, " clip"]:
    """Find each clip's label in the class list, and refuse one that is not there."""
    numbers = {composed(name): number for number, name in enumerate(classes.names)}
    for clip in clips:
        if composed(clip.label) not in numbers:
            raise InterpError(
                f"clip {clip.id!r} has the label {clip.label!r}, which is outside the class list "
                f"({listing(numbers)}); correct it or add the class"
            )
    return np.array([numbers[composed(clip.label)] for clip in clips])
