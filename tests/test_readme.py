import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_notebook_example_runs_at_a_tiny_size(tiny_folder, contrastive_folders, class_folders, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    for old, new in {
        "HuggingFaceTB/SmolVLM2-500M-Video-Instruct": tiny_folder,
        "microsoft/xclip-base-patch32": contrastive_folders["XCLIP"],
        "pairs=50": "pairs=2, size=64",
        "layer=18": "layer=2",
    }.items():
        assert old in code
        code = code.replace(old, str(new))
    monkeypatch.chdir(class_folders.parent)
    names = {}
    exec(code, names)
    assert (len(names["scores"]), len(names["transfer"]), len(names["dose"])) == (5, 4 * 4 * 5, 2 * 2 * 4)
    assert len(names["audit"].sequences) == 12


def test_links_in_the_manual_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []
