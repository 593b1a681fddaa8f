"""Teach a model the true answers of some clips, and nothing else, for experiments that must know what it was taught."""

from pathlib import Path

import interp
from interp.compute.teaching import Lessons, train
from interp.core.digests import digest
from interp.core.files import folder_for_files
from interp.core.teaching import Aim, Training
from interp.models.generative.model import GenerativeModel
from interp.models.training.student import Student

PROMPTS_A_STEP = 4  # Few clips can be afforded, so the steps are small.


def teach_answers(
    model: GenerativeModel, clips: interp.ClipSet, training: Training, out: Path, regime: str = "standard"
) -> list[float]:
    """Write an adapter to `out` with which the model replies with each clip's `answer`, and give each step's loss."""
    lessons = Lessons(model, clips, [Aim("answer", clip.answer) for clip in clips], regime, training.first_block, None)
    lessons.prepare()
    student, root = Student(model._runtime, training, lessons.start), folder_for_files(None)
    state = root / "adapters" / digest([lessons.name, repr(training), PROMPTS_A_STEP])[:32] / "training.safetensors"
    losses = train(student, lessons, lessons.steps(training.epochs, training.seed, PROMPTS_A_STEP), root, state)
    out.mkdir(parents=True, exist_ok=True)
    for name, content in student.files({"base_model_name_or_path": model.identity.name}).items():
        (out / name).write_bytes(content)
    return losses
