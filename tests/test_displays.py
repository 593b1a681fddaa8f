import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from samples import as_activations, planted_arrays

import interp

MARKUP = "<script>$x$</script>"


def test_displays_show_frames_and_escape_text(clips, tmp_path):
    (clips[1].video.path).write_bytes(b"")
    page = interp.ClipSet([interp.Clip(MARKUP, dataset=MARKUP, question=MARKUP), *clips])._repr_html_()
    assert page.count("<img") == 3 and "cannot be decoded" in page
    acts = as_activations(tmp_path, planted_arrays() | {"dataset": np.full(240, MARKUP)})
    for text in (page, acts._repr_html_(), interp.mean_differences(acts, 2)[MARKUP]._repr_html_()):
        assert "<script" not in text and "&lt;script" in text


def test_latex_escapes_text_and_prints_no_small_number_as_zero():
    table = pd.DataFrame({"a_b": [r"[1] \input{x} 5% & $", None], "p": [0.001, np.nan], "n": [3, 4]})
    assert interp.to_latex(table).splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"a\_b & p & n \\",
        r"\midrule",
        r"{[}1] \textbackslash{}input\{x\} 5\% \& \$ & $<0.01$ & 3 \\",
        r"-- & -- & 4 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        (["a_b", "5%"], r"{[}a\_b, 5\%]"),
        ([], "{[}]"),
        ([None], "{[}--]"),
        ((0.4812, 0.001), "{[}$0.48$, $<0.01$]"),
        (np.array([[1, -2]]), "{[}{[}1, $-2$]]"),
        (np.array(0.5), "$0.50$"),
        (pd.Series([1, 2]), "{[}1, 2]"),
        ({"b", "a"}, "{[}a, b]"),
        ({"a&": [0.5]}, r"\{a\&: {[}$0.50$]\}"),
        (-np.inf, r"$-\infty$"),
        (-0.0, "$0.00$"),
        (pd.NaT, "--"),
        ("--\x00?`", r"-{}- ?\textasciigrave{}"),
    ],
)
def test_latex_sets_any_cell(value, cell):
    table = pd.DataFrame({"a": ["text", value]})
    assert interp.to_latex(table).splitlines()[5] == cell + r" \\"


def test_latex_names_a_pivoted_column_by_all_its_levels():
    table = pd.DataFrame({"model": ["m"], "regime": ["json"], "pecs": [0.5]}).pivot(index="model", columns="regime")
    assert interp.to_latex(table).splitlines()[2] == r"model & pecs json \\"


@pytest.mark.slow
def test_progress_in_a_notebook_is_one_bar_that_is_updated_in_place():
    code = "import time\nfrom interp.core.progress import tracked\nfor _ in tracked(range(3), '<b>'): time.sleep(0.6)"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    (output,) = NotebookClient(notebook).execute().cells[0].outputs
    assert output.data["text/html"].startswith('<progress value="3" max="3"></progress> &lt;b&gt;: 3/3')
