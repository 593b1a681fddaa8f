"""The gate's false-abstention rate on new scenes, for the activations of studies/crossed.toml."""

import interp
from validation.probe_nulls import gate_calibration

model = interp.load("HuggingFaceTB/SmolVLM2-256M-Video-Instruct", frames=3, resolution=256)
clips = interp.generate_pairs(100, preset="crossed", seed=2)
acts = interp.record(model, clips.where(dataset=["hidden_object", "absent_object"]))
for folds in (None, 5):
    table = gate_calibration(acts, scenes=40, splits=100, rates=(0.05, 0.1, 0.2), folds=folds, leave_out="dataset")
    print(f"folds = {folds}", table.round(3), sep="\n")
