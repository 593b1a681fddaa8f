"""`interp cache`."""

from pathlib import Path
from typing import Annotated

import typer

from interp.cli import options as o
from interp.core.errors import InterpError

app = typer.Typer(
    help="List, verify or prune the cache.\n\nExample: interp cache ls", no_args_is_help=True, rich_markup_mode=None
)


def _root(cache: Path | None) -> Path:
    from interp.core.files import folder_for_files

    root = folder_for_files(cache)
    if not root.is_dir():
        raise InterpError(f"there is no cache at {root}; name one with --cache or INTERP_CACHE")
    return root


@app.command()
def ls(cache: o.Cache = None) -> None:
    """List what the cache holds.

    Example: interp cache ls
    """
    from interp.cache.upkeep import contents, require_listable

    root = _root(cache)
    table = contents(root)
    if len(table):
        print(table.to_string(index=False))
    require_listable(root)
    if not len(table):
        print("the cache is empty")


@app.command()
def verify(cache: o.Cache = None) -> None:
    """Check every byte of every shard and embedded file. Exits 0 only if all are whole.

    Example: interp cache verify
    """
    from interp.cache.upkeep import damaged, require_listable, shard_paths
    from interp.media.embedded import stored_files

    root = _root(cache)
    problems, media = damaged(root), stored_files(root)
    checked = f"{len(shard_paths(root))} shards" + (f" and {len(media)} embedded files" if media else "")
    if problems:
        print(*problems.values(), sep="\n")
    require_listable(root)
    if problems:
        raise InterpError(f"{len(problems)} of {checked} are damaged; `interp cache prune` removes them")
    print(f"all {checked} are whole")


@app.command()
def prune(
    model: Annotated[str | None, typer.Option(help="Remove this model's shards, named as `ls` names it.")] = None,
    kind: Annotated[str | None, typer.Option(help="Remove all of this kind, such as frames or embedded.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
    cache: o.Cache = None,
) -> None:
    """Remove damaged files and abandoned temporary ones; or, with a filter, all that matches it.

    Example: interp cache prune --kind frames
    """
    from interp.cache.upkeep import prunable, require_listable

    root = _root(cache)
    paths = prunable(root, model, kind)
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    if not dry_run:
        for path in paths:
            path.unlink(missing_ok=True)
    print(f"{'would remove' if dry_run else 'removed'} {len(paths)} files, {megabytes:.1f} MB")
    require_listable(root)
