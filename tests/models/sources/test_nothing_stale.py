"""Whatever is done to a model in memory, the cache gives what the model now does, or refuses."""

import numpy as np
import pytest
import torch
import transformers as hf
from accelerate import dispatch_model
from peft import LoraConfig, get_peft_model
from plain import Plain
from samples import noise_video
from tiny_families import TEXT, tokenizer_with
from tokenizers import normalizers

import interp
from interp.core.sites import Site

pytestmark = pytest.mark.filterwarnings("ignore:patching .* too alike", "ignore:interp has not been tested")
TWINS = [
    interp.Clip(kind, question=question, pair="a", condition=kind)
    for kind, question in {"control": "Is it a Cat?", "void": "Is it a Dog?"}.items()
]


class Scaled(torch.nn.Module):
    def __init__(self, factors):
        super().__init__()
        self.factors = factors

    def forward(self, x):
        return self.factors[0] * x


def negate_neurons(plain):
    """Both signs of a pair flip, which leaves a sum of their bits as it was."""
    weight = plain.layers[1].mlp.up_proj.weight
    pairs = weight[1:-1].view(-1, 2)
    chosen = [at for at in range(len(pairs)) if (at + 16) % 3 and pairs[at, 0] > 0][:40]
    pairs[chosen, 1] *= -1


def replace_forward(plain):
    forward = plain.layers[1].mlp.forward
    plain.layers[1].mlp.forward = lambda x: 3 * forward(x)


def replace_a_blocks_forward(plain):
    plain.layers[1].forward = lambda hidden_states, *_, **__: 2 * hidden_states


CHANGES = {
    "signs": negate_neurons,
    "doubled": lambda plain: plain.layers[1].mlp.down_proj.weight[:, 1].mul_(2),
    "forward": replace_forward,
    "block": replace_a_blocks_forward,
    "activation": lambda plain: setattr(plain.layers[1].mlp, "act_fn", torch.nn.Tanh()),
    "own module": lambda plain: setattr(plain.layers[1].mlp, "act_fn", Scaled([2])),
    "attribute": lambda plain: setattr(plain.layers[1].self_attn, "scaling", 2.0),
    "rotary": lambda plain: plain.model.model.rotary_emb.inv_freq.mul_(3),
    "tokenizer": lambda plain: setattr(plain.tokenizer.backend_tokenizer, "normalizer", normalizers.Lowercase()),
}


def recorded(model):
    return interp.record(model, TWINS[0], regime="{question}")[-1][0]


def expected(plain):
    return plain.residuals(plain.inputs(TWINS[0], TWINS[0].question))[-1, -1]


@pytest.fixture
def plain(family_folder):
    return Plain(family_folder("llama"), 0)


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_model_gets_new_rows(plain, change):
    model = interp.load(plain.model, processor=plain.processor)
    before = recorded(model)
    CHANGES[change](plain)
    np.testing.assert_allclose(recorded(model), expected(plain), atol=1e-3)
    np.testing.assert_allclose(
        recorded(interp.load(plain.model, processor=plain.processor)), expected(plain), atol=1e-3
    )
    assert np.abs(expected(plain) - before).max() > 0.01


def test_code_of_ones_own_is_never_cached_and_an_untouched_model_is(plain, cache):
    model = interp.load(plain.model, processor=plain.processor)
    identity = model.identity
    interp.ask(model, TWINS, max_new_tokens=2)
    assert model.identity == identity and list(cache.glob("v1/answers/*/*"))
    factors = [1]
    plain.layers[1].mlp.act_fn = Scaled(factors)
    for factors[0] in (2, 3):
        np.testing.assert_allclose(recorded(model), expected(plain), atol=1e-3)


def test_a_hook_on_every_module_is_refused(plain, family_folder):
    in_memory = interp.load(plain.model, processor=plain.processor)
    recorded(in_memory)
    for model in (in_memory, interp.load(family_folder("llama"))):
        with (
            torch.nn.modules.module.register_module_forward_hook(lambda *_: None),
            pytest.raises(interp.InterpError, match="hook on every module"),
        ):
            recorded(model)


@pytest.mark.slow
def test_dropout_and_autocast_reach_nothing_and_training_mode_is_left_on(tiny_folder):
    plain, clip = Plain(tiny_folder, 2), interp.Clip("a", noise_video(0), question="Why?")
    lora = get_peft_model(plain.model, LoraConfig(target_modules=["q_proj"], lora_dropout=0.5, init_lora_weights=False))
    model = interp.load(lora, processor=plain.processor, frames=2)
    lora.train()
    plain.model.training = False
    with torch.autocast("cpu"):
        acts = interp.record(model, clip, regime="{question}")[-1][0]
    assert plain.layers[0].training
    with torch.no_grad():
        lora.eval()
        np.testing.assert_allclose(acts, plain.residuals(plain.inputs(clip, "Why?"))[-1, -1], atol=1e-3)


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_gradient_patching_has_gradients_wherever_it_is_called(family_folder, context):
    def effects():
        model = interp.load(family_folder("llama"))
        return interp.patch(model, TWINS, measure="margin", method="gradient", cache=False).effect

    with context():
        inside = effects()
    np.testing.assert_allclose(inside, effects(), atol=1e-5)
    assert inside.abs().max() > 0.01


def test_offloading_keeps_a_models_hash(plain, tmp_path):
    plain.model.bfloat16()
    before = interp.load(plain.model, processor=plain.processor).identity
    places = dict.fromkeys(("model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head"), "cpu")
    dispatch_model(plain.model, places | {"model.layers": "disk"}, main_device="cpu", offload_dir=tmp_path / "disk")
    assert plain.layers[0].mlp.up_proj.weight.is_meta
    assert interp.load(plain.model, processor=plain.processor).identity == before


def built(kind, **sizes):
    tokenizer, text, _ = tokenizer_with()
    torch.manual_seed(0)
    module = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(kind, **sizes, **text))
    return interp.load(module.eval().requires_grad_(False), processor=tokenizer), module


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [("granite", TEXT | {"residual_multiplier": 0.22}), ("bloom", {"hidden_size": 32, "n_layer": 2, "n_head": 4})],
)
def test_a_component_that_is_not_what_joins_the_stream_is_refused(kind, sizes):
    model, _ = built(kind, **sizes)
    for component in ("attention", "mlp"):
        with pytest.raises(interp.InterpError, match="neither is what joins the stream"):
            interp.record(model, TWINS, component=component)
    assert np.asarray(interp.record(model, TWINS, component="heads")).any()


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        (
            "opt",
            {
                "hidden_size": 32,
                "word_embed_proj_dim": 16,
                "ffn_dim": 8,
                "num_hidden_layers": 2,
                "num_attention_heads": 4,
            },
        ),
        ("granite", TEXT | {"logits_scaling": 8.0}),
    ],
)
def test_promoted_tokens_go_through_all_that_follows_the_last_layer(kind, sizes):
    model, module = built(kind, **sizes)
    vector = np.random.default_rng(0).standard_normal(32).astype(np.float32)
    vector /= np.linalg.norm(vector)
    table = interp.promoted_tokens(model, interp.Direction(vector, 1.0, 1.0, 1, Site(), "a", model.identity), count=1)
    norm = module.model.decoder.final_layer_norm if kind == "opt" else module.model.norm
    with norm.register_forward_pre_hook(lambda _, args: torch.tensor(32**0.5 * vector).expand_as(args[0])):
        logits = module(torch.tensor([[5]])).logits[0, 0]
    assert table.logit[0] == pytest.approx(float(logits.max() - logits.mean()), abs=1e-4)
