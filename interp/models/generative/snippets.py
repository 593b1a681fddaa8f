"""The code with which plain transformers gives a model's reply, for those who do not have interp."""

from dataclasses import asdict

import numpy as np

from interp.core.model import ModelInput, Prompt
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.video_adapter import VideoAdapter


def plain_code(adapter: GenerativeAdapter, prompt: Prompt, dtype: str, max_new_tokens: int, base: str | None) -> str:
    """Write a program that prints the reply to this prompt, about `photo.jpg` if it has frames.

    It runs in the folder of a checkpoint, or of a PEFT adapter whose model has these `base` arguments.
    """
    text, start = GenerativeAdapter.render(adapter, prompt)
    first, last = (start + at for at in prompt.question_span)
    options = {"add_special_tokens": adapter._adds_special_tokens(prompt, text), "return_tensors": "pt"}
    frames, given, dtypes = [], "", ""
    if isinstance(adapter, VideoAdapter) and prompt.times:
        # Square, so that no family warns of a crop. No option depends on the size.
        visual = adapter._visual_options(ModelInput(prompt, np.zeros((len(prompt.times), 64, 64, 3), np.uint8)))
        if metadata := visual.get("video_metadata"):
            visual["video_metadata"] = [{key: value for key, value in asdict(metadata[0]).items() if value is not None}]
        photo = "photo = ImageOps.exif_transpose(Image.open('photo.jpg')).convert('RGB')"
        frames = [photo, f"frames = np.array([photo] * {len(prompt.times)})", *adapter.resolution_code()]
        given, dtypes = "videos=[frames], " if "videos" in visual else "images=[list(frames)], ", ", model.dtype"
        options |= {name: value for name, value in visual.items() if name not in ("videos", "images")}
    lines = [
        "import numpy as np",
        *(["import peft"] if base else []),
        "import transformers",
        "from PIL import Image, ImageOps",
        "",
        f"processor = transformers.{adapter.auto_processor_class}.from_pretrained({base or repr('.')})",
        f"model = transformers.{adapter.auto_class}.from_pretrained({base or repr('.')}, dtype={dtype!r})",
        *(["model = peft.PeftModel.from_pretrained(model, '.')"] if base else []),
        "",
        *frames,
        f"question = {text[first:last]!r}",
        f"text = {text[:first]!r} + question + {text[last:]!r}",
        "options = {",
        *(f"    {name!r}: {value!r}," for name, value in options.items()),
        "}",
        f"inputs = processor(text=text, {given}**options).to(model.device{dtypes})",
        "greedy = {'do_sample': False, 'num_beams': 1, 'repetition_penalty': 1.0, 'no_repeat_ngram_size': 0}",
        f"tokens = model.generate(**inputs, **greedy, max_new_tokens={max_new_tokens})",
        "print(processor.decode(tokens[0, inputs['input_ids'].shape[1] :], skip_special_tokens=True).strip())",
    ]
    return "\n".join(lines)
