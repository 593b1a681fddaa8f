"""The real transformers classes, tiny and randomly initialised. Nothing is downloaded."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

CHAT = (
    "<|im_start|>{% for m in messages %}User: {% for part in m['content'] %}{{ part['text'] }}{% endfor %}"
    "<end_of_utterance>\n{% endfor %}Assistant:"
)


def byte_tokenizer(special, **roles):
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
