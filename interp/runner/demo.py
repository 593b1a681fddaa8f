"""The demo: the studies, at a size that two CPU cores finish in minutes."""

from dataclasses import replace
from pathlib import Path

from interp.core.wordings import without_ordinary
from interp.methods.gate.gate import Gate
from interp.methods.gate.gating import gated
from interp.methods.gate.options import TRAINING_SHARE, GateOptions
from interp.methods.gate.report import gate_sections
from interp.methods.gate.study import gate_study
from interp.methods.probing.options import ProbeOptions
from interp.methods.probing.report import probe_sections
from interp.methods.probing.study import probe_study
from interp.methods.steering.options import SteeringOptions
from interp.methods.steering.report import steering_sections
from interp.methods.steering.study import steering_study
from interp.methods.trove.auditing import find_static_biases
from interp.methods.trove.report import audit_sections
from interp.methods.trove.study import audit_findings
from interp.methods.view.options import ViewOptions
from interp.methods.view.study import view_sections, view_study
from interp.models.loading import load
from interp.physics.clip_sets import generate_actions, generate_pairs
from interp.report.output import write_sections
from interp.report.sections import Section

_FRAMES = 1
_RESOLUTION = 256
_SIZE = 256
_BATCH = 32
_SCENE_TYPES = ("hidden_floor", "hidden_shelves", "hidden_poles")
_SEED = 2  # That of the full study. These settings were chosen on another, but for the number of scenes.
_STEERING = SteeringOptions(alphas=[0.4], scenes=3, random_directions=10, max_new_tokens=12)
_GATE = GateOptions(folds=5, scenes=8, rivals=False, guided=False, max_new_tokens=12)
_VIEW = ViewOptions(shown=8, max_new_tokens=_GATE.max_new_tokens)
_TITLE = "What video models know, and what they lean on"


def run_demo(
    out: Path, model_name: str, pairs: int, audited_name: str, clips: int, device: str | None, cache: Path | None
) -> Path:
    """Run the studies, write their report and the viewer beside it, and return the report's path."""
    model = load(model_name, frames=_FRAMES, resolution=_RESOLUTION, batch_size=_BATCH, device=device, cache=cache)
    audited = load(audited_name, device=device, cache=cache)
    scenes = 6 * pairs
    crossed = generate_pairs(scenes, scene_types=_SCENE_TYPES, size=_SIZE, seed=_SEED, cache=cache)
    # A small demo has too few scenes to promise the usual rate.
    rate = max(_GATE.false_abstention, 1 / int(TRAINING_SHARE * scenes))
    probe = probe_study(model, crossed, ProbeOptions(rivals=False), cache)
    steering = steering_study(model, crossed, _STEERING, cache)
    gate = gate_study(model, crossed, replace(_GATE, false_abstention=rate), cache)
    audit = audit_findings(find_static_biases(audited, generate_actions(clips, cache=cache), cache=cache))
    fitted = gate.files["gate.safetensors"]
    assert isinstance(fitted, Gate) and gate.clips is not None
    view = view_study(gated(model, fitted), without_ordinary(gate.clips), _VIEW, cache, audit=audit.audit)

    example, stopping, comparison = gate_sections(gate)
    sweep, _ = probe_sections(probe)
    (dose,) = steering_sections(steering)
    biases, _ = audit_sections(audit)
    sections = [
        (gate, example),
        (probe, sweep),
        (steering, _with_pictures(dose, 1)),
        (gate, stopping),
        (gate, _with_pictures(comparison, 1)),
        (audit, replace(biases, pictures=[*biases.pictures[:-1][:1], biases.pictures[-1]])),
        (view, view_sections(view)[0]),
    ]
    limits = (
        f"This run has {scenes} scenes of the simplest crossed dataset, of which the model sees one frame each, and "
        f"{clips} clips in the audit, so its intervals are wide. docs/results.md has the full study, with an "
        "untrained model as a baseline, and with kinds of void on which the same method fails. This gate knows "
        "only these scenes, and lets other questions through. `interp ask` has one for real photos."
    )
    settings = {"command": "demo", "pairs": pairs, "scenes": scenes, "clips": clips}
    return write_sections(out, _TITLE, sections, settings, cache=cache, preface=[limits])


def _with_pictures(section: Section, count: int) -> Section:
    return replace(section, pictures=section.pictures[:count])
