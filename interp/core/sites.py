"""Where in a model something is read or edited: a hook point, and a group of tokens."""

import re
from dataclasses import dataclass, replace
from functools import total_ordering

from interp.core.errors import InterpError, listing, require_choice

TOWERS = ("language", "vision")

COMPONENTS = ("residual", "heads", "attention", "mlp")
"""What enters a block, all its heads' outputs side by side, and what its attention and its MLP add to the stream.

`head:K` is one head's part of `heads`.
"""

ADDED_TO_THE_STREAM = ("attention", "mlp")

ATTENTION_MASK = "attention mask"
"""The hook point at which a block is told which tokens may attend to which. It holds no activations."""

NOT_IN_RECURRENT_BLOCKS = ("heads", ATTENTION_MASK)

_IN_PASS_ORDER = ("residual", ATTENTION_MASK, *COMPONENTS[1:])

TOKEN_GROUPS = ("last", "visual", "system", "question", "suffix", "prompt", "reply", "all")
"""The prompt's last token, the tokens that stand for frames, those of a system prompt, the question's tokens, those
between the question and the last, the whole prompt, the tokens after it, and every token.

`frame:K` is the tokens of one frame. Groups are joined with a plus sign, as in `last+reply`.
"""

LANGUAGE_POOLINGS = {"last": "last", "visual_mean": "visual", "question_mean": "question", "all_mean": "all"}
"""Each pooling is the mean over one token group."""

POOLINGS = (*LANGUAGE_POOLINGS, "class_token")


def numbered(kind: str, name: str) -> int | None:
    """Give the K of a name such as `head:K` or `frame:K`, or None if the name is not of this kind."""
    match = re.fullmatch(rf"{kind}:(0|[1-9][0-9]*)", name)
    return int(match[1]) if match else None


def token_groups(tokens: str) -> list[str]:
    """Check the name of a token group, or of several that are joined, and list them."""
    groups = tokens.split("+")
    for group in groups:
        if group not in TOKEN_GROUPS and numbered("frame", group) is None:
            raise InterpError(f"unknown token group {group!r}; choose from {listing((*TOKEN_GROUPS, 'frame:K'), 9)}")
    return groups


def pooling_of(tokens: str) -> str:
    """Name the mean over a token group, or over several that are joined. The same tokens get the same name."""
    groups = sorted(set(token_groups(tokens)))
    if "all" in groups or "prompt" in groups:  # What is pooled is a pass over the prompt alone.
        return "all_mean"
    return "last" if groups == ["last"] else f"{'+'.join(groups)}_mean"


def require_readable(component: str) -> None:
    if component not in COMPONENTS and numbered("head", component) is None:
        raise InterpError(f"unknown component {component!r}; choose from {listing(COMPONENTS)} or one like 'head:0'")


@total_ordering
@dataclass(frozen=True)
class HookPoint:
    """One `[row, token, d]` tensor of a forward pass. Hook points sort in the order in which a pass meets them.

    The `residual` of layer k enters block k, and that of the last layer enters the final norm. Any other component of
    layer k is made in block k. With `vision`, the point is in the tower that feeds a language model. A classifier has
    one stack of blocks, so its points leave that false.
    """

    layer: int
    component: str = "residual"
    vision: bool = False

    def __post_init__(self) -> None:
        if self.head is None and self.component != ATTENTION_MASK:
            require_choice("component", self.component, (*COMPONENTS, "head:K"))
        if self.component == "head:K":
            raise InterpError("the K of head:K stands for a head's number, as in head:0")

    @property
    def head(self) -> int | None:
        return numbered("head", self.component)

    @property
    def whole(self) -> "HookPoint":
        """The tensor that this point is part of: `heads` for a single head, and else the point itself."""
        return self if self.head is None else replace(self, component="heads")

    @property
    def fields(self) -> dict[str, object]:
        """As cache keys hold it."""
        return {"layer": self.layer, "component": self.component, **({"tower": "vision"} if self.vision else {})}

    def __lt__(self, other: "HookPoint") -> bool:
        return self._place < other._place

    @property
    def _place(self) -> tuple[bool, int, int, int]:
        head = -1 if self.head is None else self.head
        return not self.vision, self.layer, _IN_PASS_ORDER.index(self.whole.component), head


@dataclass(frozen=True)
class Stack:
    """The sizes of one tower. `components` are those that its blocks have, and `heads` is 0 where they are unknown.

    The `recurrent` blocks have linear attention, in which no head attends to single tokens.
    """

    blocks: int
    d_model: int
    heads: int
    components: tuple[str, ...]
    recurrent: tuple[int, ...] = ()

    def layers(self, component: str) -> range:
        """The layers that a component is numbered by. Only the residual stream goes on after the last block."""
        return range(self.blocks + 1 if component == "residual" else self.blocks)

    def layers_with(self, component: str) -> list[int]:
        """Those of its `layers` at which a component exists."""
        whole = HookPoint(0, component).whole.component
        lacking = self.recurrent if whole in NOT_IN_RECURRENT_BLOCKS else ()
        return [layer for layer in self.layers(component) if layer not in lacking and whole in self.components]

    def parts(self, component: str) -> int:
        """Count the heads that lie side by side in a component. Any other is one part."""
        return self.heads if component == "heads" else 1

    def width(self, component: str) -> int:
        """Estimate a component's width. Some families' heads are not exactly a share of `d_model`."""
        return self.d_model if numbered("head", component) is None else self.d_model // self.heads

    def require(self, point: HookPoint, name: str) -> None:
        """Raise unless this tower, of the model with this name, has the hook point."""
        where = f"{name}'s vision tower" if point.vision else name
        if point.whole.component not in self.components:
            known = [each for each in self.components if each != ATTENTION_MASK]
            raise InterpError(f"interp finds no {point.component!r} in the blocks of {where}; it has {listing(known)}")
        if point.head is not None and point.head >= self.heads:
            raise InterpError(f"there is no {point.component}; {where} has heads 0 to {self.heads - 1}")
        layers = self.layers(point.component)
        if point.layer not in layers:
            raise InterpError(
                f"layer {point.layer} is out of range; {where} has its {point.component} at layers 0 to {layers[-1]}"
            )
        if point.layer in self.recurrent and point.whole.component in NOT_IN_RECURRENT_BLOCKS:
            others = ", ".join(map(str, self.layers_with(point.component)))
            raise InterpError(
                f"block {point.layer} of {where} has linear attention, so it has no {point.component!r}; give patch, "
                f"knockout or record_tokens the layers that do ({others}), or use the "
                "component 'attention'"
            )


@dataclass(frozen=True)
class Site:
    """A tower, a component, and how its tokens are pooled into one vector for each clip and layer.

    A pooling is one of `POOLINGS`, or any token group with `_mean` after it, such as `frame:2_mean`.
    A vision tower's `class_token` and `all_mean` are also averaged over the frames.
    """

    tower: str = "language"
    pooling: str = "last"
    component: str = "residual"

    def __post_init__(self) -> None:
        require_choice("tower", self.tower, TOWERS)
        require_readable(self.component)
        if self.pooling.endswith("_mean"):
            object.__setattr__(self, "pooling", pooling_of(self.pooling.removesuffix("_mean")))
        else:
            require_choice("pooling", self.pooling, POOLINGS)

    @property
    def tokens(self) -> str | None:
        """The token group that is pooled, or None for class tokens."""
        return None if self.pooling == "class_token" else self.pooling.removesuffix("_mean")

    @property
    def head(self) -> int | None:
        return numbered("head", self.component)

    @property
    def is_language_residual(self) -> bool:
        return (self.tower, self.component) == ("language", "residual")

    @property
    def whole(self) -> "Site":
        """The site that this one is part of: `heads` for a single head, and else the site itself."""
        return self if self.head is None else replace(self, component="heads")

    def __str__(self) -> str:
        """Part of cache keys."""
        return ".".join(self.as_json())

    def as_json(self) -> list[str]:
        """As saved directions and gates hold it. The residual stream goes unnamed."""
        return [self.tower, self.pooling, *([] if self.component == "residual" else [self.component])]
