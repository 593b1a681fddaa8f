"""What the built manual has beyond the plain files."""

import re

from mkdocs.structure.pages import Page
from reference import MEMBERS, public_names


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """A link out of the manual becomes a path in the repository, and the Python reference gets every docstring."""
    markdown = re.sub(r"\[([^\]]+)\]\(\.\./([^)]+)\)", r"\1 (`\2`)", markdown)
    if page.file.src_uri != "api.md":
        return markdown
    blocks = [
        f"::: {each.__module__}.{each.__name__}\n"
        f"    options: {{heading: {path}, toc_label: {path}, members: {MEMBERS.get(each.__name__, '').split()}}}"
        for path, each in public_names().items()
    ]
    return "\n\n".join([markdown, "## In full", *blocks])
