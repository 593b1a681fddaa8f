"""Every generative family, with the real transformers classes, tiny and randomly initialised."""

import torch
import transformers as hf
from tiny_models import byte_tokenizer, save_smolvlm
from tokenizers import processors

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "initializer_range": 0.2}
TEXT = SIZES | {"num_hidden_layers": 4, "num_key_value_heads": 2, "head_dim": 8}
VISION = SIZES | {"num_hidden_layers": 2, "image_size": 32, "patch_size": 8}
# Shorter than any prompt, so that the window matters.
SLIDING = {"sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"] * 2}
CHATML = "<|im_start|>", "<|im_end|>"
TRIMMED = "part['text'] | trim"


def chat(before, placeholder, after, text="part['text']"):
    """Make the chat template of one user turn. Each family's has its published marks, white space and trimming."""
    part = "{% if part['type'] == 'text' %}{{ " + text + " }}{% else %}" + placeholder + "{% endif %}"
    return before + "{% for part in messages[0]['content'] %}" + part + "{% endfor %}{{ " + repr(after) + " }}"


def tokenizer_with(*turn_marks, adds_bos=True, **named):
    """Give a byte tokenizer, the fields of a text configuration that follow from it, and the `named` tokens' ids.

    With `adds_bos`, a template that starts with that token too would give two.
    """
    special = ["<s>", "</s>", "<pad>", *named.values(), *turn_marks]
    roles = {"eos_token": "</s>", "pad_token": "<pad>"} | ({"bos_token": "<s>"} if adds_bos else {})
    tokenizer = byte_tokenizer(special, **roles, extra_special_tokens=named)
    if adds_bos:
        tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", 256)]
        )
    tokenizer.padding_side = "left"
    text = {"vocab_size": len(tokenizer), "bos_token_id": 256, "eos_token_id": 257, "pad_token_id": 258}
    return tokenizer, text, {name: tokenizer.convert_tokens_to_ids(token) for name, token in named.items()}


def qwen(version):
    named = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>"}
    named |= {"vision_start_token": "<|vision_start|>", "vision_end_token": "<|vision_end|>"}
    tokenizer, text, ids = tokenizer_with(*CHATML, adds_bos=False, **named)
    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}}
    vision = {
        "depth": 2,
        "num_heads": 2,
        "patch_size": 4,
        "out_hidden_size": 32,
        "hidden_size": 32,
        "intermediate_size": 48,
    }
    vision |= (
        {"deepstack_visual_indexes": [0, 1], "num_position_embeddings": 16} if version == "3" else {"window_size": 16}
    )
    config = getattr(hf, f"Qwen{version}VLConfig")(
        text_config=TEXT | text | rope,
        vision_config=vision | {"initializer_range": 0.2},
        **{f"{n}_id": i for n, i in ids.items()},
    )
    video = hf.Qwen3VLVideoProcessor if version == "3" else hf.Qwen2VLVideoProcessor
    size = {"patch_size": 4, "size": {"shortest_edge": 64, "longest_edge": 4096}}
    system = "" if version == "3" else "<|im_start|>system\nHelp.<|im_end|>\n"
    video_part = "<|vision_start|><|video_pad|><|vision_end|>"
    template = chat(system + "<|im_start|>user\n", video_part, "<|im_end|>\n<|im_start|>assistant\n")
    parts = hf.Qwen2VLImageProcessor(**size), tokenizer, video(**size)
    return config, getattr(hf, f"Qwen{version}VLProcessor")(*parts, chat_template=template)


def recurrent_qwen(model_type):
    """Blocks 0 and 2 have linear attention. The template trims the whole turn, and closes the reasoning."""
    known, processor = qwen("3")
    ids = {name: value for name, value in known.to_dict().items() if name.endswith("token_id")}
    text = TEXT | {name: getattr(known.text_config, name) for name in ("vocab_size", "eos_token_id", "pad_token_id")}
    text |= {"rope_parameters": known.text_config.rope_parameters | {"partial_rotary_factor": 1.0}}
    text |= {"layer_types": ["linear_attention", "full_attention"] * 2, "linear_num_key_heads": 1}
    text |= {"linear_num_value_heads": 2, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
    if model_type != "qwen3_5":
        del text["intermediate_size"]
        text |= {"num_experts": 3, "num_experts_per_tok": 2}
        text |= {"moe_intermediate_size": 16, "shared_expert_intermediate_size": 16}
    if model_type == "qwen4_exp":  # Two streams make up the 32 features. The indexer picks fewer keys than there are.
        text |= {"hidden_size": 16, "hc_count": 2, "hc_lowrank": 8, "ple_layer_ids": [3], "heads_per_ngram": 2}
        text |= {"ngram_vocab_size_base": 50, "split_ngram_parts": 1, "indexer_n_heads": 8, "indexer_kv_heads": 1}
        text |= {"indexer_head_dim": 8, "indexer_budget": 32, "indexer_compress_ratio": 16}
    vision = known.vision_config.to_dict() | {"out_hidden_size": text["hidden_size"]}
    del vision["model_type"], vision["deepstack_visual_indexes"]
    video_part = "<|vision_start|><|video_pad|><|vision_end|>"
    before = "<|im_start|>user\n{{ '' }}{% filter trim %}"
    after = "{% endfilter %}{{ '<|im_end|>\\n<|im_start|>assistant\\n<think>\\n\\n</think>\\n\\n' }}"
    processor.chat_template = chat(before, video_part, "") + after
    return hf.AutoConfig.for_model(model_type, text_config=text, vision_config=vision, **ids), processor


def internvl():
    named = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<IMG_CONTEXT>"}
    tokenizer, text, ids = tokenizer_with(*CHATML, adds_bos=False, **named, video_token="<video>")
    vision = VISION | {"layer_scale_init_value": 0.5}
    towers = {"text_config": TEXT | text | {"model_type": "qwen2"}, "vision_config": vision}
    config = hf.InternVLConfig(**towers, image_token_id=ids["context_image_token"], image_seq_length=4)
    size = {"size": {"height": 32, "width": 32}}
    template = chat("<|im_start|>user\n", "<video>\n", "<|im_end|>\n<|im_start|>assistant\n")
    parts = hf.GotOcr2ImageProcessor(**size), tokenizer, hf.InternVLVideoProcessor(**size)
    return config, hf.InternVLProcessor(*parts, image_seq_length=4, chat_template=template)


def gemma3():
    named = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<soft>"}
    tokenizer, text, ids = tokenizer_with("<start_of_turn>", "<end_of_turn>", **named)
    indices = {f"{name}_index": value for name, value in ids.items()}
    config = hf.Gemma3Config(text_config=TEXT | text | SLIDING, vision_config=VISION, mm_tokens_per_image=4, **indices)
    images = hf.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    template = chat("<s><start_of_turn>user\n", "<start_of_image>", "<end_of_turn>\n<start_of_turn>model\n", TRIMMED)
    return config, hf.Gemma3Processor(images, tokenizer, template, image_seq_length=4)


def gemma4():
    named = {f"{name}_token": f"<{name}>" for name in ("boi", "eoi", "image", "audio", "boa", "eoa")}
    tokenizer, text, ids = tokenizer_with("<|turn>", "<turn|>", **named, video_token="<|video|>")
    text |= {"vocab_size_per_layer_input": len(tokenizer), "hidden_size_per_layer_input": 8, "global_head_dim": 16}
    text |= {"num_kv_shared_layers": 2, "use_bidirectional_attention": "vision", "final_logit_softcapping": 30.0}
    vision = SIZES | {"num_hidden_layers": 1, "num_key_value_heads": 4, "head_dim": 8, "patch_size": 2}
    vision |= {"position_embedding_size": 256}
    own = {f"{name}_id": value for name, value in ids.items() if name != "eoa_token"}
    config = hf.Gemma4Config(text_config=TEXT | text | SLIDING, vision_config=vision, **own)
    sizes = {"patch_size": 2}
    parts = (
        hf.Gemma4AudioFeatureExtractor(),
        hf.Gemma4ImageProcessor(**sizes),
        tokenizer,
        hf.Gemma4VideoProcessor(**sizes),
    )
    template = chat("<s><|turn>user\n", "<|video|>", "<turn|>\n<|turn>model\n", TRIMMED)
    return config, hf.Gemma4Processor(*parts, chat_template=template)


def llava(kind):
    named = {"image_token": "<image>", "video_token": "<video>"}
    tokenizer, text, ids = tokenizer_with(*CHATML, adds_bos=kind == "NextVideo", **named)
    towers = {"text_config": TEXT | text | {"model_type": "llama" if kind == "NextVideo" else "qwen2"}}
    towers["vision_config"] = VISION | {
        "model_type": "clip_vision_model" if kind == "NextVideo" else "siglip_vision_model"
    }
    config = getattr(hf, f"Llava{kind}Config")(**towers, **{f"{name}_index": value for name, value in ids.items()})
    templates = {
        "NextVideo": chat("USER: ", "<video>\n", " ASSISTANT:"),
        "Onevision": chat("<|im_start|>user ", "<video>", "<|im_end|><|im_start|>assistant\n", "'\\n' + part['text']"),
    }
    square = {"height": 32, "width": 32}
    shared = {"tokenizer": tokenizer, "chat_template": templates[kind]}
    if kind == "NextVideo":
        video = hf.LlavaNextVideoVideoProcessor(size={"shortest_edge": 32}, crop_size=square)
        return config, hf.LlavaNextVideoProcessor(video, hf.LlavaNextImageProcessor(), patch_size=8, **shared)
    shared["video_processor"] = hf.LlavaOnevisionVideoProcessor(size=square)
    return config, hf.LlavaOnevisionProcessor(hf.LlavaOnevisionImageProcessor(), num_image_tokens=16, **shared)


def qwen2_vl():
    """No adapter states this type, so it stands for an architecture that nobody has tried."""
    known, processor = qwen("2_5_")
    vision = {"depth": 1, "num_heads": 2, "patch_size": 4, "embed_dim": 32, "hidden_size": 32, "initializer_range": 0.2}
    ids = {name: value for name, value in known.to_dict().items() if name.endswith("token_id")}
    text = {name: value for name, value in known.text_config.to_dict().items() if name != "model_type"}
    parts = processor.image_processor, processor.tokenizer, processor.video_processor
    config = hf.Qwen2VLConfig(text_config=text, vision_config=vision, **ids)
    return config, hf.Qwen2VLProcessor(*parts, processor.chat_template)


def text_only(name):
    tokenizer, text, _ = tokenizer_with()
    if name == "gpt2":
        return hf.GPT2Config(n_embd=32, n_layer=4, n_head=4, initializer_range=0.2, **text), tokenizer
    tokenizer.chat_template = "{{ bos_token }}{% for m in messages %}User: {{ m['content'] }}</s>{% endfor %}Model:\n\n"
    window = {"sliding_window": 12} if name == "mistral" else {}
    return hf.AutoConfig.for_model(name, **TEXT, **text, **window), tokenizer


TEXT_ONLY = ("llama", "mistral", "gpt2")
# Each gives a configuration and a processor. A family that is listed here is put under the shared suite.
BUILDERS = {
    "qwen3_vl": lambda: qwen("3"),
    "qwen2_5_vl": lambda: qwen("2_5_"),
    "qwen3_5": lambda: recurrent_qwen("qwen3_5"),
    "internvl": internvl,
    "gemma3": gemma3,
    "gemma4": gemma4,
    "llava_next_video": lambda: llava("NextVideo"),
    "llava_onevision": lambda: llava("Onevision"),
    "qwen2_vl": qwen2_vl,
    **{name: lambda name=name: text_only(name) for name in TEXT_ONLY},
}
# These are slow, and differ from qwen3_5 only inside their blocks, so they get only the tests that reach there.
QWEN3_5_RELATIVES = ("qwen3_5_moe", "qwen4_exp")


def save_family(folder, name):
    if name == "smolvlm":
        return save_smolvlm(folder)
    config, processor = recurrent_qwen(name) if name in QWEN3_5_RELATIVES else BUILDERS[name]()
    torch.manual_seed(0)
    auto_class = hf.AutoModelForCausalLM if name in TEXT_ONLY else hf.AutoModelForImageTextToText
    model = auto_class.from_config(config)
    for parameter in model.parameters():  # Several start at zero, which would hide mistakes.
        parameter.data += 0.05 * torch.randn_like(parameter)
    for part in model.modules():
        if hasattr(part, "A_log"):  # As drawn, a recurrent state is forgotten in a token or two, and mistakes with it.
            part.A_log.data.fill_(-4)
    # Many stop tokens, so that the rows of a batch finish at different steps.
    model.generation_config.eos_token_id = [257, *range(0, 256, 9)]
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
