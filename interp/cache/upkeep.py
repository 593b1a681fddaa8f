"""Listing, verifying and pruning a cache."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from interp.cache.shards import SET_ASIDE, SUFFIX, DamagedShardError, Shard, shards_in
from interp.cache.stores import stores_folder
from interp.core.digests import file_digest
from interp.core.errors import InterpError, listing
from interp.core.files import PARTIAL, is_abandoned
from interp.core.progress import tracked
from interp.media import embedded


def _plain_files(root: Path) -> dict[tuple[str, str], list[Path]]:
    """What is kept in plain files and not in shards, by its kind and what it is."""
    found = {
        ("embedded", "pictures and videos from tables"): embedded.stored_files(root),
        ("adapters", "taught adapters"): sorted(path for path in root.glob("adapters/**/*") if path.is_file()),
    }
    return {about: paths for about, paths in found.items() if paths}


def shard_paths(root: Path, suffix: str = SUFFIX) -> list[Path]:
    return [path for folder in sorted(stores_folder(root).glob("*/*/")) for path in shards_in(folder, suffix)]


def require_listable(root: Path) -> None:
    """Raise if a folder may not be listed. The other functions here pass over one, as if it were empty."""
    errors: list[OSError] = []
    for folder, inside, _ in os.walk(root, onerror=errors.append, followlinks=True):
        if Path(folder) == root:
            inside[:] = [name for name in inside if name in (stores_folder(root).name, embedded.FOLDER)]
    if errors:
        raise InterpError(
            f"cannot list {listing((error.filename for error in errors), 3)} ({errors[0].strerror}), so what is there "
            "was left out; get access, and run this again"
        )


def _readable(root: Path) -> Iterator[Shard]:
    for path in shard_paths(root):
        try:
            yield Shard(path)
        except DamagedShardError:
            continue


def contents(root: Path) -> pd.DataFrame:
    """A row for each store: its kind, model, what it holds, and its entries, shards and megabytes."""
    stores: dict[Path, list[Shard]] = {}
    for shard in _readable(root):
        stores.setdefault(shard.path.parent, []).append(shard)
    rows = [
        (
            shards[0].about["kind"],
            shards[0].about["labels"].get("model", ""),
            shards[0].about["labels"].get("detail", ""),
            len({key for shard in shards for key in shard.keys}),
            len(shards),
            round(sum(shard.size for shard in shards) / 1e6, 1),
        )
        for shards in stores.values()
    ]
    for (kind, detail), paths in _plain_files(root).items():
        rows.append((kind, "", detail, len(paths), 0, round(sum(path.stat().st_size for path in paths) / 1e6, 1)))
    table = pd.DataFrame(rows, columns=["kind", "model", "detail", "entries", "shards", "megabytes"])
    return table.sort_values(["model", "kind", "detail"], ignore_index=True)


def damaged(root: Path) -> dict[Path, str]:
    """Read every byte of every shard and embedded file, and say what is wrong with those that are not whole."""
    problems = {}
    for path in tracked(shard_paths(root), "Verifying shards"):
        try:
            Shard(path).verify()
        except DamagedShardError as error:
            problems[path] = str(error)
    for path in tracked(embedded.stored_files(root), "Verifying embedded files"):
        if file_digest(path) != path.stem:
            problems[path] = f"the embedded file {path} is damaged (its content does not match its name)"
    return problems


def prunable(root: Path, model: str | None = None, kind: str | None = None) -> list[Path]:
    """The files that match a filter; with none, those that are damaged or set aside, and abandoned temporary ones."""
    if model is None and kind is None:
        partial = [path for depth in (1, 2, 3) for path in root.glob(f"{'*/' * depth}.*{PARTIAL}") if path.is_file()]
        return [*damaged(root), *shard_paths(root, SET_ASIDE), *filter(is_abandoned, partial)]
    plain = {name: paths for (name, _), paths in _plain_files(root).items()}
    if model is None and kind in plain:
        return plain[kind]
    shards = list(_readable(root))
    paths = [shard.path for shard in shards if model in (None, *_models(shard)) and kind in (None, shard.about["kind"])]
    if not paths:
        require_listable(root)
        present = sorted({f"{shard.about['kind']} {_models(shard)[0]}".strip() for shard in shards})
        present += list(plain)
        raise InterpError(f"nothing in {root} matches that model and kind; it holds {listing(present) or 'nothing'}")
    return paths


def _models(shard: Shard) -> list[str]:
    """The name that `contents` shows, then each of the models that a figure compares."""
    return [shard.about["labels"].get("model", ""), *shard.about["scope"].get("models", ())]
