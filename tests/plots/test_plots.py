import matplotlib
import numpy as np
from matplotlib.figure import Figure
from samples import as_activations, planted_arrays

import interp


def test_probe_plots_draw_the_tables_numbers_and_leave_settings_alone(tmp_path):
    acts, before = as_activations(tmp_path, planted_arrays(scenes=10)), dict(matplotlib.rcParams)
    transfer, cosines = interp.probe(acts), interp.cosines(acts)
    sweep = interp.plots.layer_sweep(transfer, source="c", ax=Figure().add_subplot())
    assert sweep.lines[1].get_ydata().tolist() == transfer.query("source == 'c' and target == 'b'").auroc.tolist()
    matrix = interp.plots.transfer_matrix(transfer, layer=2, ax=Figure().add_subplot())
    expected = transfer.query("layer == 2").pivot(index="source", columns="target", values="auroc")
    np.testing.assert_array_equal(matrix.images[0].get_array(), expected)
    empty = interp.plots.cosine_matrix(cosines, layer=0, ax=Figure().add_subplot())
    assert {text.get_text() for text in empty.texts} == {"n/a"}
    assert dict(matplotlib.rcParams) == before


def test_voids_are_drawn_at_negative_doses(model, clips):
    direction = interp.mean_differences(interp.record(model, clips).where(pair=3), 2)["wall"]
    dose = interp.dose_response(model, clips[:2], direction, alphas=[1], max_new_tokens=0)
    voids = interp.plots.dose_response(dose, measure="margin").lines[1]
    assert list(voids.get_xdata()) == [0, -1]
    assert list(voids.get_ydata()) == dose.query("condition == 'void' and direction == 'void'").margin.tolist()
