"""What a researcher would write with transformers alone: the reference for every fast path."""

from contextlib import contextmanager

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.video_utils import VideoMetadata


class Plain:
    def __init__(self, name, frames, resolution=None):
        self.model = AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
        self.processor, self.frames = AutoProcessor.from_pretrained(name), frames
        self.layers = [*self.model.model.text_model.layers, self.model.model.text_model.norm]
        if resolution:
            config = self.model.config
            self.processor.video_processor.max_image_size = {"longest_edge": resolution}
            self.processor.image_seq_len = (resolution // config.vision_config.patch_size // config.scale_factor) ** 2

    def inputs(self, clip, text):
        content = [{"type": "video"}] * (clip.source is not None) + [{"type": "text", "text": text}]
        prompt = self.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        if clip.source is None:
            return self.processor(text=prompt, return_tensors="pt")
        frames = clip.source.sample(self.frames)
        indices = [round(time * 1000) for time in frames.times]
        metadata = VideoMetadata(indices[-1] + 1, fps=1000, duration=frames.duration, frames_indices=indices)
        return self.processor(
            text=prompt, videos=[frames.pixels], video_metadata=[metadata], do_sample_frames=False, return_tensors="pt"
        )

    def residuals(self, inputs):
        """[layer, token, d]"""
        seen = []
        hooks = [layer.register_forward_pre_hook(lambda _, args: seen.append(args[0][0])) for layer in self.layers]
        self.model(**inputs)
        for hook in hooks:
            hook.remove()
        return torch.stack(seen).numpy()

    @contextmanager
    def steered(self, layer, offset):
        hook = self.layers[layer].register_forward_pre_hook(lambda _, args: (args[0] + torch.tensor(offset), *args[1:]))
        yield
        hook.remove()

    def generate(self, inputs, tokens):
        output = self.model.generate(**inputs, max_new_tokens=tokens, do_sample=False, use_cache=True)
        return self.processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()

    def log_prob(self, inputs, text):
        ids = self.processor.tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids
        longer = {**inputs, "input_ids": torch.cat([inputs["input_ids"], ids], 1), "attention_mask": None}
        logits = self.model(**longer).logits[0, -ids.shape[1] - 1 : -1]
        return logits.log_softmax(-1).gather(1, ids.T).sum().item()
