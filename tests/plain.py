"""What a researcher would write with transformers alone: the reference for every fast path."""

import re
from contextlib import ExitStack, contextmanager
from itertools import product

import numpy as np
import torch
from PIL import Image
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoProcessor
from transformers.video_utils import VideoMetadata


def video_options(frames):
    indices = [round(time * 1000) for time in frames.times]
    total = round(indices[-1] / max(len(indices) - 1, 1) * len(indices)) or 1000
    metadata = VideoMetadata(total, fps=1000, duration=frames.duration, frames_indices=indices)
    return {"do_sample_frames": False, "video_metadata": [metadata]}


def first(module, names):
    return next(getattr(module, name) for name in names if hasattr(module, name))


def attention_of(block):
    return first(block, ("self_attn", "attn", "attention", "linear_attn"))


def heads_projection(block):
    return first(attention_of(block), ("o_proj", "out_proj", "proj", "c_proj", "projection_layer"))


def components(blocks, run):
    """Give each component as a list of layers, each [..., token, d], from torch's own hooks.

    What attention and the MLP add is taken from the residual stream itself, before and after each. InternVL's
    tower scales each channel of them first, which is undone.
    """
    seen = {name: [] for name in ("input", "heads", "middle", "output")}

    def keep(name):
        return lambda _, args, output=None: seen[name].append((args[0] if output is None else output).clone())

    with ExitStack() as stack:
        for block in blocks:
            projection = heads_projection(block)
            norms = ("pre_feedforward_layernorm", "post_attention_layernorm", "layer_norm2", "norm2", "ln_2")
            norms += ("layernorm_after",)
            stack.enter_context(block.register_forward_pre_hook(keep("input")))
            stack.enter_context(projection.register_forward_pre_hook(keep("heads")))
            stack.enter_context(first(block, norms).register_forward_pre_hook(keep("middle")))
            stack.enter_context(block.register_forward_hook(keep("output")))
            if hasattr(block, "per_layer_input_gate"):  # Gemma 4 adds one more thing after its MLP.
                stack.enter_context(block.per_layer_input_gate.register_forward_pre_hook(keep("after mlp")))
                seen["after mlp"] = []
        run()
    attention = zip(blocks, seen["input"], seen["middle"], strict=True)
    mlp = zip(blocks, seen["middle"], seen.get("after mlp", seen["output"]), strict=True)
    return {
        "residual": [*seen["input"], seen["output"][-1]],
        "heads": [heads[..., : x.shape[-2], :] for heads, x in zip(seen["heads"], seen["input"], strict=True)],
        "attention": [(after - before) / getattr(block, "lambda_1", 1) for block, before, after in attention],
        "mlp": [(after - before) / getattr(block, "lambda_2", 1) for block, before, after in mlp],
    }


class Plain:
    """A transformers model that is run on one clip at a time. `layers[k]` is the module that layer k enters."""

    def __init__(self, name, frames, resolution=None):
        config = AutoConfig.from_pretrained(name)
        self.kind = config.model_type
        self.frames = frames
        auto = AutoModelForImageTextToText if hasattr(config, "vision_config") else AutoModelForCausalLM
        self.model = auto.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
        self.processor = AutoProcessor.from_pretrained(name)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        base = self.model.base_model
        tower = getattr(base, "text_model", None) or getattr(base, "language_model", base)
        self.layers = [*first(tower, ("h", "layers")), first(tower, ("ln_f", "norm", "hyper_connection_mixer"))]
        if hasattr(config, "vision_config"):
            vision = first(base, ("vision_model", "vision_tower", "visual"))
            self.tower_blocks = first(getattr(vision, "encoder", vision), ("blocks", "layers", "layer"))
        if resolution:
            self.processor.video_processor.max_image_size = {"longest_edge": resolution}
            self.processor.image_seq_len = (resolution // config.vision_config.patch_size // config.scale_factor) ** 2

    def inputs(self, clip, text, system=None, **variables):
        """Make the arguments of `forward` for this text and the clip's frames. `variables` go to the template."""
        first = [{"role": "system", "content": system}] if system else []
        options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
        options |= variables
        if not self.processor.chat_template:
            return self.processor(text, return_tensors="pt")
        if self.processor is self.tokenizer:
            return self.processor.apply_chat_template([*first, {"role": "user", "content": text}], **options)
        frames = clip.video.sample(self.frames) if clip.video else None
        content = [{"type": "text", "text": text}]
        if frames is None or self.kind == "gemma3":
            images = [{"type": "image", "image": Image.fromarray(each)} for each in (frames.pixels if frames else ())]
            return self.processor.apply_chat_template(
                [*first, {"role": "user", "content": images + content}], **options
            )
        turn = [*first, {"role": "user", "content": [{"type": "video", "video": frames.pixels}, *content]}]
        video = video_options(frames)
        if not self.kind.startswith("qwen"):
            return self.processor.apply_chat_template(turn, processor_kwargs=video, **options)
        marks_frames = not self.kind.startswith("qwen2")
        if marks_frames:  # As transformers 4.57 has it: only the processor writes the marks.
            options["chat_template"] = re.sub(r"<\|vision_(start|end)\|>", "", self.processor.chat_template)
        inputs = self.processor.apply_chat_template(
            turn, processor_kwargs=video | {"cap_pixels_per_frame": True}, **options
        )
        return inputs if marks_frames else {**inputs, "position_ids": self.qwen2_positions(inputs)}

    def raw_inputs(self, clip, text):
        """Make the same with no chat template, from a text that holds its own placeholders."""
        visual = {}
        if clip.video:
            frames = clip.video.sample(self.frames)
            visual = {"images": [list(frames.pixels)]}
            if self.kind != "gemma3":
                visual = {"videos": [frames.pixels], **video_options(frames)}
        return self.processor(text=text, return_tensors="pt", **visual)

    def qwen2_positions(self, inputs):
        """Give [axis, 1, token] by the papers' rule: text goes on from one past the video's largest position."""
        visual = inputs["input_ids"][0] == self.model.config.video_token_id
        start = int(visual.int().argmax())
        steps, height, width = inputs["video_grid_thw"][0].tolist()
        pace = 1
        if self.kind == "qwen2_5_vl":
            pace = self.model.config.vision_config.tokens_per_second * float(inputs["second_per_grid_ts"][0])
        places = [(at, at, at) for at in range(start)]
        for step, row, column in product(range(steps), range(height // 2), range(width // 2)):
            places.append((start + int(step * pace), start + row, start + column))
        while len(places) < len(visual):
            places.append((max(map(max, places)) + 1,) * 3)
        return torch.tensor(places).T[:, None]

    def residuals(self, inputs):
        """Give the residual stream as [layer, token, d]."""
        seen = []
        hooks = [
            layer.register_forward_pre_hook(lambda _, args: seen.append(args[0][0].clone())) for layer in self.layers
        ]
        self.model(**inputs)
        for hook in hooks:
            hook.remove()
        return torch.stack(seen).numpy()

    def components(self, inputs, vision=False):
        return components(self.tower_blocks if vision else self.layers[:-1], lambda: self.model(**inputs))

    @contextmanager
    def steered(self, layer, offset):
        """Add an offset to every token of a layer."""
        hook = self.layers[layer].register_forward_pre_hook(lambda _, args: (args[0] + torch.tensor(offset), *args[1:]))
        yield
        hook.remove()

    def generate(self, inputs, tokens):
        output = self.model.generate(**inputs, max_new_tokens=tokens, do_sample=False, use_cache=True)
        return self.processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()

    def log_prob(self, inputs, text):
        """Give the log-probability that the response starts with this text."""
        ids = self.tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids
        return self._logits_of_response(inputs, ids).log_softmax(-1).gather(1, ids.T).sum().item()

    def _logits_of_response(self, inputs, ids):
        longer = {**inputs, "input_ids": torch.cat([inputs["input_ids"], ids], 1), "attention_mask": None}
        longer |= {n: torch.cat([types, 0 * ids], 1) for n, types in inputs.items() if n.endswith("type_ids")}
        if (positions := inputs.get("position_ids")) is not None:
            longer["position_ids"] = torch.cat([positions, positions[..., -1:] + 1 + torch.arange(ids.shape[1])], -1)
        return self.model(**longer).logits[0, -ids.shape[1] - 1 : -1]

    def choice_log_probs(self, inputs, texts):
        """Give each text's log-probability where only the texts' tokens may be written. No text may start another."""
        spelt = [self.tokenizer.encode(text, add_special_tokens=False) for text in texts]
        totals = []
        for tokens in spelt:
            logits = self._logits_of_response(inputs, torch.tensor([tokens]))
            allowed = [[each[at] for each in spelt if each[:at] == tokens[:at]] for at in range(len(tokens))]
            steps = zip(logits, tokens, allowed, strict=True)
            totals.append(sum(row[token] - row[sorted(set(ways))].logsumexp(0) for row, token, ways in steps).item())
        return np.array(totals)


def offset_of(edits, width=32):
    """Give what some additions add to a token, together."""
    return sum((edit.function(torch.zeros(1, width))[0].numpy() for edit in edits), np.zeros(width, np.float32))
