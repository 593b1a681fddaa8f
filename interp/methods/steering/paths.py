"""Which datasets' directions steer which datasets."""

from itertools import product

from interp.core.clips import ClipSet
from interp.core.datasets import TRANSFER_TYPES, transfer_type
from interp.core.errors import InterpError, listing, require_choice
from interp.core.names import composed
from interp.methods.steering.options import SteeringOptions


def chosen_paths(options: SteeringOptions, clips: ClipSet) -> list[tuple[str, str]]:
    """Return each (source, target): those that are listed, or else all that the other options let through."""
    if options.paths:
        if options.sources or options.targets or options.transfers:
            raise InterpError("paths names each source with its target; leave out sources, targets and transfers")
        return [_named_path(text, clips.datasets) for text in options.paths]
    for name in options.transfers:
        require_choice("transfer", name, TRANSFER_TYPES)
    sources = clips.where(dataset=options.sources or clips.datasets).datasets
    targets = clips.where(dataset=options.targets or clips.datasets).datasets
    paths = [
        path for path in product(sources, targets) if transfer_type(*path) in (options.transfers or TRANSFER_TYPES)
    ]
    if not paths:
        raise InterpError(
            f"no source and target differ by {listing(options.transfers)}; name other datasets or transfers"
        )
    return paths


def _named_path(text: str, datasets: list[str]) -> tuple[str, str]:
    # Matched whole, because a dataset's own name may hold a colon.
    matches = [path for path in product(datasets, datasets) if composed(":".join(path)) == composed(text)]
    if len(matches) > 1:
        raise InterpError(f"the path {text!r} can be read in {len(matches)} ways; rename the datasets with a colon")
    if not matches:
        raise InterpError(f"the path {text!r} is not SOURCE:TARGET; each is one of {listing(datasets, 20)}")
    return matches[0][0], matches[0][1]
