import ast
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from teachable import QUICK, write_manifest

import interp

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))
# Twins hardly differ to a random model, and it answers no control.
RANDOM_WEIGHTS = """
import warnings
from interp.core.model import Completion
from interp.methods.tracing import measures
warnings.filterwarnings("ignore", ".* too alike")
measures.completions = lambda _, clips, *rest: [Completion(clip.answer, "stop") for clip in clips]
"""
# It comes with the tests alone, and on some processors says that it lacks a kernel when PEFT imports it.
QUIET_BITSANDBYTES = """
import logging
logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
"""


def code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def noise(cells):
    return [output for cell in cells for output in cell.outputs if output.get("name") == "stderr"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_its_outputs_and_uses_only_the_public_interface(path):
    cells = code_cells(path)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1)) and not noise(cells)
    nodes = list(ast.walk(ast.parse("\n".join(cell.source for cell in cells))))
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "interp"}
    assert used and used <= set(interp.__all__)
    glue = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    assert sum(len(node.body) for node in glue) <= 2 * ("sparse" in path.stem)
    assert not [node for node in nodes if isinstance(node, ast.Attribute) and node.attr.startswith("_")]


@pytest.mark.slow
def test_the_notebooks_run_quietly_at_a_tiny_size(tiny_folder, contrastive_folders, family_folder, tmp_path):
    """In one kernel, which is reset between them, so that torch is imported once."""
    tiny = {"MODEL": str(tiny_folder), "TEXT_MODEL": str(family_folder("llama")), "RESOLUTION": 32, "SIZE": 64}
    tiny |= {"PAIRS": 4, "LAYER": 2, "TOKENS": 2, "FALSE_ABSTENTION": 0.4, "AUDITED": 12, "HELD_OUT": 12, "STEPS": 2}
    tiny |= {"STEP": 4, "ROWS": [0], "READ_AT": 3, "FEATURES": 32}
    cells = []
    for path in NOTEBOOKS:
        own = tiny | ({"MODEL": str(contrastive_folders["XCLIP"])} if "biases" in path.stem else {})
        parameters, *rest = code_cells(path)
        assert parameters.metadata.tags == ["parameters"]
        parameters.source = f"%reset -f\n{parameters.source}\nglobals().update({own!r})"
        if "teaching" in path.stem:
            options = {name: value for name, value in QUICK.items() if name != "regime"} | {"rivals": False}
            taught = {"MANIFEST": str(write_manifest(tmp_path)), "OPTIONS": options, "REGIME": QUICK["regime"]}
            parameters.source += f"\nglobals().update({taught!r}){QUIET_BITSANDBYTES}"
        if "time" in path.stem:
            parameters.source += "\nPAIRS, LAYER, STEP, WINDOW, TRACED, TESTED = 9, 3, 2, 2, 2, 2"
        if "tracing" in path.stem or "time" in path.stem:
            parameters.source += RANDOM_WEIGHTS
        cells += [parameters, *rest]
    for number, cell in enumerate(cells):
        cell.id = str(number)
    NotebookClient(nbformat.v4.new_notebook(cells=cells), resources={"metadata": {"path": tmp_path}}).execute()
    assert not noise(cells)
    agreements = [cell.outputs[-1].data["text/plain"] for cell in cells if "allclose" in cell.source]
    assert agreements == ["True", "True"]
