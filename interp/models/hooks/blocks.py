"""Finding a model's blocks and final norm."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from interp.core.errors import InterpError, listing

if TYPE_CHECKING:
    from torch.nn import Module

_OTHER_TOWERS = re.compile(r"vision|visual|audio|projector|connector")
_INSIDE_A_LIST = re.compile(r"\.\d+\.")
_FINAL_NORMS = ("norm", "ln_f", "final_layer_norm", "final_layernorm", "norm_f", "final_norm", "hyper_connection_mixer")


@dataclass(frozen=True)
class BlockPaths:
    """The dotted paths, within a module, of its list of blocks and of the norm after them, if there is one."""

    blocks: str
    final_norm: str | None = None


def find_language_blocks(module: "Module", count: int, named: str | None) -> BlockPaths:
    """Find the one list of `count` blocks outside the other towers, or check the list that is `named`."""
    from torch.nn import ModuleList

    sizes = {path: len(part) for path, part in module.named_modules() if isinstance(part, ModuleList)}
    if named is None:
        outermost = [path for path in sizes if not any(path.startswith(f"{outer}.") for outer in sizes)]
        candidates = [path for path in outermost if not _OTHER_TOWERS.search(path)]
    else:
        candidates = [named]
    found = [path for path in candidates if sizes.get(path) == count]
    if len(found) != 1:
        problem = f"{named!r} is not a list of" if named else "it is unclear which are"
        choices = listing(path for path in sizes if not _INSIDE_A_LIST.search(path))
        raise InterpError(f"{problem} the model's {count} blocks; pass blocks= (--blocks) with one of {choices}")
    return BlockPaths(found[0], _norm_beside(module, found[0]))


def _norm_beside(module: "Module", blocks: str) -> str | None:
    parent = blocks.rpartition(".")[0]
    for name in _FINAL_NORMS:
        if getattr(module.get_submodule(parent), name, None) is not None:
            return f"{parent}.{name}" if parent else name
    return None


def find_vision_blocks(module: "Module") -> BlockPaths | None:
    """Find the blocks of the vision tower that feeds a language model: the first list that a vision module holds."""
    from torch.nn import ModuleList

    lists = (path for path, part in module.named_modules() if isinstance(part, ModuleList) and len(part))
    return next((BlockPaths(path) for path in lists if re.search("vision|visual", path)), None)
