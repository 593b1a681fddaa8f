"""The manual's commands and code work, and its reference pages match the product."""

import ast
import inspect
import re
import shlex
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pytest
import reference
import torch
from PIL import Image

import interp
from interp.core import edits
from interp.core.sites import HookPoint

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "notebooks/README.md", *sorted(ROOT.glob("docs/*.md"))]
MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
README = PAGES[0].read_text()
COMMANDS = reference.all_commands()


def shell_lines(text):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in blocks.splitlines()]


def parse(words):
    """Raises on an unknown or missing flag, and runs nothing."""
    name = " ".join(words[: 1 + (words[0] == "cache")])
    return COMMANDS[name].make_context(name, words[len(name.split()) :])


def python_code(page, replacements):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    for old, new in replacements.items():
        assert old in code
        code = code.replace(old, str(new))
    return code


@pytest.mark.slow
@pytest.mark.embeds_fonts
def test_the_readmes_commands_run(cli, contrastive_folders, tiny_folder, tmp_path, monkeypatch):
    """The demo runs here at a tiny size, and the other command runs this test."""
    demo, tests = shell_lines(README)
    assert shlex.join(tests) in (ROOT / ".ci/run").read_text().splitlines() and demo[:3] == ["uv", "run", "interp"]
    monkeypatch.setattr("interp.runner.demo._RESOLUTION", 32)
    monkeypatch.setattr("interp.runner.demo._SIZE", 64)
    monkeypatch.chdir(tmp_path)
    tiny = ["--model", tiny_folder, "--audited", contrastive_folders["XCLIP"], "--pairs", 2, "--clips", 4]
    code, out, _ = cli(*demo[3:], *tiny)
    page = Path(out.strip())
    assert code == 0 and "PECS goes from" in page.read_text()
    made = {path.name for path in page.parent.iterdir()}
    assert {"transfer.csv", "dose_response.csv", "biases.csv", "layer_sweep.pdf", "bias_scatter.png"} <= made
    assert {"scene.png", "gate_scores.png", "gate.safetensors"} <= made


@pytest.mark.slow
def test_the_readmes_code_runs_at_a_tiny_size(tiny_folder):
    tiny = {MODEL: tiny_folder, "=256": "=32", "pairs(24": "pairs(4, size=64", "=0.1": "=0.4"}
    names = {}
    exec(python_code(PAGES[0], tiny), names)
    assert (len(names["scores"]), len(names["gated_scores"]), names["acts"].shape[1]) == (2, 2, 16)


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
@pytest.mark.filterwarnings("ignore:.*failed its test")
def test_the_tutorial_runs_on_a_folder_of_photos_and_a_table(tiny_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for number in range(24):
        Image.fromarray(np.random.default_rng(number).integers(0, 255, (32, 32, 3), np.uint8)).save(
            f"photos/{number}.png"
        )
    objects = ["dog", "cat", "kite", "cup"] * 6
    Path("objects.csv").write_text("image,objects\n" + "".join(f"{n}.png,{own}\n" for n, own in enumerate(objects)))
    tiny = {
        MODEL: tiny_folder,
        "coco128_yolo/object_detection/config.yaml": "objects.csv",
        "coco128_yolo/images": "photos",
    }
    tiny |= {
        "scenes=30": "scenes=12, questions=1",
        "[21]": "[2]",
        "=0.1": "=0.4",
        "epochs=4": "epochs=1",
        "=12)": "=2)",
    }
    names = {}
    exec(python_code(ROOT / "docs/tutorial.md", tiny), names)
    assert len(set(names["clips"].column("scene"))) == 12 and 0 <= names["best"].auroc.item() <= 1
    made = "crossed/sheet.png layers.png gate.safetensors taught/report.html taught/adapter/README.md".split()
    assert [name for name in made if not Path(name).exists()] == []
    assert names["teaching"].model.identity != names["model"].identity
    assert len(names["tested"]) and names["teaching"].summary in capsys.readouterr().out


def test_every_command_in_the_manual_parses():
    lines = [words for page in PAGES for words in shell_lines(page.read_text()) if "interp" in words[:3]]
    assert len([parse(words[words.index("interp") + 1 :]) for words in lines]) > 15


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_on_one_line_that_parses(cli, name):
    code, out, _ = cli(*name.split(), "--help")
    example = re.search(r"Example: interp (.*)\n\n", out)[1]
    assert code == 0 and example.startswith(name) and parse(shlex.split(example))


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_reference_is_up_to_date(page):
    assert (ROOT / "docs" / page).read_text() == reference.PAGES[page](), "run docs/tools/reference.py"


def test_the_python_reference_has_every_public_name_and_only_real_members():
    classes = {each.__name__ for each in reference.public_names().values() if inspect.isclass(each)}
    assert classes == {*reference.MEMBERS, *reference.CONSTRUCTED}
    for name, members in reference.MEMBERS.items():
        kind = getattr(interp, name)
        assert set(members.split()) <= {*dir(kind), *getattr(kind, "__dataclass_fields__", ())}, name


def test_links_in_the_manual_lead_somewhere():
    """As plain files. The manual's build checks them in the site."""
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())]
    for page in ROOT.glob("notebooks/*.ipynb"):
        links += [(page, link) for link in re.findall(r"\]\((\.\./[^)]+)\)", page.read_text())]
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], link
    listed = re.findall(r"\(([\w-]+\.md)\)", (ROOT / "docs/index.md").read_text())
    assert {page.name for page in ROOT.glob("docs/*.md")} == {"index.md", *listed}


def test_every_import_is_a_declared_dependency_with_both_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = [*project["dependencies"], *(each for own in project["optional-dependencies"].values() for each in own)]
    declared = {re.fullmatch(r"([\w-]+)>=[\d.]+,<[\d.]+", each)[1] for each in required}
    nodes = [node for path in ROOT.glob("interp/**/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    providers = packages_distributions()
    for name in {name.split(".")[0] for name in names} - {"interp", *sys.stdlib_module_names}:
        assert {each.lower().replace("_", "-") for each in providers[name]} & declared, name


def public_callables():
    """Every function, every class that users construct, and every method that the reference lists."""
    page = (ROOT / "docs/api.md").read_text()
    for owner in (interp, interp.plots):
        yield from ((name, getattr(owner, name)) for name in owner.__all__ if f"`{name}(" in page)
    for name, members in re.findall(r"^\| `(\w+)` \| (.*)", page, re.MULTILINE):
        for member in re.findall(r"`(\w+)\(", members):
            yield f"{name}.{member}", getattr(getattr(interp, name), member)


def test_help_explains_every_argument():
    callables, unexplained = list(public_callables()), []
    for name, function in callables:
        explained = re.findall(r"^ +\**(\w+): \S", (inspect.getdoc(function) or "").partition("Args:")[2], re.MULTILINE)
        arguments = [each for each in inspect.signature(function).parameters if each != "self"]
        unexplained += [f"{name}: {each}" for each in arguments if each not in explained]
    assert len(callables) > 60 and not unexplained


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:patching .* too alike")
def test_the_new_edit_and_the_users_own_edits_run_as_they_stand(model, clips, tmp_path, monkeypatch):
    code = re.search(r"```python\n(# core/edits.py.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[1]
    names = dict(vars(edits))
    exec(code, names)
    vector = np.eye(32, dtype=np.float32)[0]
    capped = model.with_([names["cap"](HookPoint(2), vector, -99)], None)
    assert len(code.splitlines()) <= 10 and interp.record(capped, clips[:2])[2][:, 0] == pytest.approx(-99)

    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (32, 32), "red").save("cat.jpg")
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/extend.md").read_text(), re.DOTALL)[:2])
    code = re.sub(r"layer=\d+", "layer=2", code).replace("clipped, clips)", "clipped, clips[:2], measure='margin')")
    names = {"interp": interp, "torch": torch, "model": model, "clips": clips}
    exec(code, names)
    assert names["loss"] < -interp.log_probs(model, clips[:2], ["I don't know."]).mean()
