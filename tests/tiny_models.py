"""The real transformers classes, tiny and randomly initialised. Nothing is downloaded."""

import string

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

CHAT = (
    "<|im_start|>{% for m in messages %}User: {% for part in m['content'] %}{{ part['text'] }}{% endfor %}"
    "<end_of_utterance>\n{% endfor %}Assistant:"
)


def byte_tokenizer(special, **roles):
    """Make a tokenizer with one token for each byte. The special tokens follow, from id 256."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(special)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **roles)


def save_smolvlm(folder, seed=0):
    special = ["<|im_start|>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>", "<pad>"]
    tokenizer = byte_tokenizer(special, eos_token="<end_of_utterance>", pad_token="<pad>")
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "initializer_range": 0.2}
    config = transformers.SmolVLMConfig(
        text_config={"model_type": "llama", "num_hidden_layers": 4, "num_key_value_heads": 2, **sizes}
        | {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id},
        vision_config={"num_hidden_layers": 1, "image_size": 32, "patch_size": 8, **sizes},
        scale_factor=2,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.pad_token_id,
    )
    torch.manual_seed(seed)
    model = transformers.SmolVLMForConditionalGeneration(config)
    # Many stop tokens, so that the rows of a batch finish at different steps.
    model.generation_config.eos_token_id = [tokenizer.eos_token_id, *range(0, 256, 9)]
    model.save_pretrained(folder)
    size = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
    transformers.SmolVLMProcessor(
        transformers.SmolVLMImageProcessor(**size),
        tokenizer,
        transformers.SmolVLMVideoProcessor(**size),
        image_seq_len=4,
        chat_template=CHAT,
    ).save_pretrained(folder)
    return folder


def save_contrastive(folder, family):
    """Save a contrastive model with its processor. `family` is XCLIP, CLIP or Siglip."""
    tokenizer = byte_tokenizer(["<s>", "</s>"], bos_token="<s>", eos_token="</s>", pad_token="</s>")
    form = "$A </s>" if family == "Siglip" else "<s> $A </s>"
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single=form, special_tokens=[("<s>", 256), ("</s>", 257)]
    )
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_hidden_layers": 2}
    text = sizes | {"vocab_size": 258, "bos_token_id": 256, "eos_token_id": 257, "pad_token_id": 257}
    vision = sizes | {"image_size": 16, "patch_size": 8}
    projection = {} if family == "Siglip" else {"projection_dim": 24}
    images = {"size": {"shortest_edge": 16}, "crop_size": {"height": 16, "width": 16}}
    if family == "XCLIP":
        vision |= {"num_frames": 3, "mit_hidden_size": 24, "mit_intermediate_size": 32, "mit_num_attention_heads": 4}
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(text_config=text, vision_config=vision, **projection)
    model = getattr(transformers, f"{family}Model")(config)
    for parameter in model.parameters():  # Several start at zero, which would hide mistakes.
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    image_processor = {
        "XCLIP": lambda: transformers.VideoMAEImageProcessor(**images),
        "CLIP": lambda: transformers.CLIPImageProcessor(**images),
        "Siglip": lambda: transformers.SiglipImageProcessor(size={"height": 16, "width": 16}),
    }[family]()
    getattr(transformers, f"{family}Processor")(image_processor, tokenizer).save_pretrained(folder)
    return folder


def save_biased(source, folder):
    """Train a tiny CLIP or SigLIP to call green frames "high jump", and blue and red ones "run"."""
    model, processor = (
        transformers.AutoModel.from_pretrained(source),
        transformers.AutoProcessor.from_pretrained(source),
    )
    names, forms = ("high jump", "run"), ("{}", "a video of {}.", "a short clip that shows {}.", "footage of {}.")
    pictures = [np.full((16, 16, 3), 200 * np.eye(3)[channel] + 10, np.uint8) for channel in (1, 2, 0)]
    texts = [form.format(name) for form in forms for name in names]
    padding = {"padding": "max_length", "max_length": model.config.text_config.max_position_embeddings}
    inputs = processor(text=texts, images=pictures, return_tensors="pt", **padding)
    inputs.pop("attention_mask", None)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(15):
        logits = model(**inputs).logits_per_image.view(3, len(forms), 2).mean(1)
        torch.nn.functional.cross_entropy(logits, torch.tensor([0, 1, 1])).backward()
        optimiser.step()
        optimiser.zero_grad()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def save_talker(folder, word=None):
    """A tiny SmolVLM that writes only letters, so that judges can read it. With a `word`, it says that and stops."""
    model = transformers.SmolVLMForConditionalGeneration.from_pretrained(save_smolvlm(folder))
    tokenizer, tower = transformers.AutoTokenizer.from_pretrained(folder), model.model.text_model
    letters, head = tokenizer.encode(string.ascii_letters), model.lm_head.weight.data
    head[~torch.isin(torch.arange(len(head)), torch.tensor(letters))] = 0
    if word:
        for block in tower.layers:  # Each token then decides the next by itself.
            block.self_attn.o_proj.weight.data.zero_()
            block.mlp.down_proj.weight.data.zero_()
        chain = [*tokenizer.encode(f":{word}"), tokenizer.eos_token_id]
        head.zero_()
        head[chain[1:]] = tower.embed_tokens.weight.data[chain[:-1]]
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    model.save_pretrained(folder)
    return folder
