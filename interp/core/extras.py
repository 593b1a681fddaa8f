"""Importing what only an extra installs."""

import json
from importlib import import_module
from importlib.metadata import distribution
from typing import Any
from urllib.parse import unquote, urlsplit

from interp.core.errors import InterpError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InterpError(f"{purpose} need the {extra} extra; run: {_install_command(extra)}") from error


def _install_command(extra: str) -> str:
    """The command that installs an extra from wherever interp came. On an index, its name may be another's."""
    origin = json.loads(distribution("interp").read_text("direct_url.json") or "{}")
    place = origin.get("url", "THE_FOLDER_OR_GIT_URL")
    if vcs := origin.get("vcs_info"):
        place = f"{vcs['vcs']}+{place}@{vcs['commit_id']}"
    if origin.get("dir_info", {}).get("editable"):
        return f"pip install -e '{unquote(urlsplit(place).path)}[{extra}]'"
    return f"pip install 'interp[{extra}] @ {place}'"
