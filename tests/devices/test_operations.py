"""Every operation on an accelerator, and split over two, gives what it gives on the CPU.

Run it with `pytest tests/devices/test_operations.py -n0 --device cuda`. With one device, half of a split is on the CPU.
"""

import gc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import transformers as hf
from accelerate import dispatch_model
from samples import noise_video
from teachable import QUICK, told_by_pictures
from tiny_families import TEXT_ONLY

import interp
from interp.compute.looks import looks
from interp.core.classes import Classes
from interp.core.sites import Site
from interp.models.classifiers.tuning import context_logits, tune_context
from interp.models.sources import weights

pytestmark = pytest.mark.filterwarnings("ignore::interp.InterpWarning")
# One of each kind: cached frames, features between blocks, recurrent blocks, shared keys, and text alone.
GENERATIVE = ["smolvlm", "qwen3_vl", "qwen3_5", "gemma4", "llama"]
CONTRASTIVE = ["CLIP", "Siglip", "XCLIP"]


@pytest.fixture(scope="module")
def devices(request):
    kind = request.config.getoption("--device")
    if kind == "sim":
        import simulated_device  # noqa: F401
    torch.backends.cudnn.allow_tf32 = False
    return f"{kind}:0", f"{kind}:1" if getattr(torch, kind).device_count() > 1 else "cpu"


@pytest.fixture
def simulated(devices):
    if devices[0] != "sim:0":
        pytest.skip("this counts a simulated device's bytes")
    import simulated_device

    yield simulated_device.STATS
    simulated_device.STATS.limit = None


def spread(module, devices, cut):
    """Lay a model out as device_map="auto" does: its parts in order, on the second device from the block `cut` on."""
    places, current = {}, [devices[0]]

    def walk(part, prefix):
        for name, _ in (*part.named_parameters(recurse=False), *part.named_buffers(recurse=False)):
            places[prefix + name] = current[0]
        for name, child in part.named_children():
            if prefix + name == cut:
                current[0] = devices[1]
            if cut.startswith(f"{prefix}{name}."):
                walk(child, f"{prefix}{name}.")
            else:
                places[prefix + name] = current[0]

    walk(module, "")
    head = module.get_output_embeddings()
    if head is not None and head.weight is module.get_input_embeddings().weight:
        places["lm_head"] = next(at for name, at in reversed(places.items()) if _holds_embeddings(module, name))
    assert len(set(places.values())) == 2
    return dispatch_model(module, places, main_device=devices[0], skip_keys=module._skip_keys_device_placement)


def _holds_embeddings(module, name):
    return name != "lm_head" and any(each is module.get_input_embeddings() for each in _parts(module, name))


def _parts(module, name):
    return [part for path, part in module.named_modules() if f"{path}.".startswith(f"{name}.")]


def second_block(module, vision):
    lists = [path for path, part in module.named_modules() if isinstance(part, torch.nn.ModuleList) and len(part) > 1]
    return next(path for path in lists if vision == any(word in path for word in ("vision", "visual"))) + ".1"


def split_when_loaded(monkeypatch, devices, cut):
    load = weights._from_files
    monkeypatch.setattr(
        weights, "_from_files", lambda *given: spread(module := load(*given[:3], "cpu"), devices, cut(module))
    )


def loaded(folder, devices, layout, monkeypatch, **options):
    if layout == "in memory":  # This is slow on the simulated device, which must hash the weights at each call.
        module = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
        spread(module, devices, second_block(module, False))
        return interp.load(module, processor=hf.AutoProcessor.from_pretrained(folder), **options)
    if layout != "one":
        split_when_loaded(monkeypatch, devices, lambda module: second_block(module, layout == "split tower"))
    return interp.load(folder, device=devices[0], dtype="float32", **options)


def twins(filmed):
    return interp.ClipSet(
        interp.Clip(kind, noise_video(seed, 2, 32, 32) if filmed else None, pair="a", condition=kind, question=question)
        for seed, (kind, question) in enumerate({"control": "Is it a cat?", "void": "Is it a dog?"}.items())
    )


def generative_results(model):
    filmed = bool(model.identity.frames)
    clips = twins(filmed)
    vector = np.random.default_rng(0).standard_normal(32).astype(np.float32)
    direction = interp.Direction(vector / np.linalg.norm(vector), 1.0, 4.0, 2, Site(), "a", model.identity, mean=vector)
    acts = interp.record(model, clips, classes=["red", "rest"])
    scores = interp.record(model, clips)[2] @ vector
    gate = interp.Gate(vector, 0.0, float(scores.mean()), 0.1, 9, 2, Site(), "standard", model.identity)
    offset = torch.zeros(32, requires_grad=True)
    shifted = interp.edited(model, lambda x: x + offset.to(x), layer=1, tokens="question+reply")
    interp.log_probs(shifted, clips, ["No way"]).sum().backward()
    traced = {"layers": [1, 3], "measure": ["margin", direction]}
    doses = {"alphas": [0.5], "random_directions": 0, "guided": False, "max_new_tokens": 2}
    results = {
        "record": np.asarray(acts),
        "logits": acts.logits,
        "site": np.asarray(interp.record(model, clips, component="mlp", tokens="question")),
        "tokens": interp.record_tokens(model, clips, layers=[3])[3],
        "sampled": interp.ask(model, clips, temperature=0.8, top_p=0.9, max_new_tokens=2).response,
        "gated": interp.ask(interp.gated(model, gate, steer=direction, alpha=1.0), clips, max_new_tokens=2).response,
        "doses": interp.dose_response(model, clips[:1], direction, **doses).margin,
        "projected": interp.dose_response(model, clips[:1], direction, project=True, **doses).margin,
        "gradient": offset.grad.numpy(),
        "patch": interp.patch(model, clips, tokens=["question", "all"], **traced).effect,
        "estimate": interp.patch(
            model, clips, tokens="question", component="heads", method="gradient", **traced
        ).effect,
        "knockout": interp.knockout(model, clips[:1], paths=["question>last"], window=1, **traced).effect,
        "lens": interp.logit_lens(model, clips[:1], layers=[2], measure="margin").value,
        "attention": interp.attention(model, clips[:1], tokens="question", layers=[-1]).weight,
        "look": next(looks(model, clips[:1], {clips[0].id: ["red"]}, {}, "standard", None)).arrays["lens"],
        "promoted": interp.promoted_tokens(model, direction).logit,
    }
    if filmed:
        results["tower"] = np.asarray(interp.record(model, clips[:1], tower="vision"))
        results["tower patch"] = interp.patch(model, clips, tower="vision", layers=[1], measure="margin").effect
        results["map"] = interp.lens_map(model, clips[:1], words=["red"]).log_prob
    return results


def contrastive_results(model):
    clips = twins(True)
    acts = interp.record(model, clips + clips.static_repeats(1), classes=["run", "see"])
    halved = interp.edited(model, lambda x: x / 2, layer=1, tokens="frame:1")
    learner = model.prompt_learner(Classes(("run", "see"), ("{}",)))
    features = acts._origin.output("features")
    context = tune_context(learner, features, np.array([0, 1, 0, 1]), 2, 0, 0.0)
    return {
        "record": np.asarray(acts),
        "logits": acts.logits,
        "edited": interp.record(halved, clips, classes=["run", "see"]).logits,
        "tokens": interp.record_tokens(model, clips, component="mlp")[1],
        "tuned": context_logits(learner, context, features),
    }


@cache
def on_the_cpu(results, folder, frames):
    return results(interp.load(folder, device="cpu", dtype="float32", frames=frames))


def assert_agree(found, expected):
    for name, values in expected.items():
        if isinstance(np.asarray(values).flat[0], str):
            assert list(found[name]) == list(values), name
        else:
            np.testing.assert_allclose(found[name], values, atol=5e-3 * max(np.abs(values).max(), 1), err_msg=name)


@pytest.mark.parametrize(
    ("kind", "layout"),
    [(kind, layout) for kind in GENERATIVE[:-1] for layout in ("one", "split")]
    + [("qwen3_vl", "split tower"), ("llama", "one"), ("llama", "in memory")],
)
def test_a_generative_model(devices, family_folder, tmp_path, monkeypatch, kind, layout):
    folder, frames = family_folder(kind), None if kind in TEXT_ONLY else 2
    expected = on_the_cpu(generative_results, folder, frames)
    monkeypatch.setenv("INTERP_CACHE", str(tmp_path / "other"))
    assert_agree(generative_results(loaded(folder, devices, layout, monkeypatch, frames=frames)), expected)


@pytest.mark.parametrize("layout", ["one", "split", "split tower"])
@pytest.mark.parametrize("kind", CONTRASTIVE)
def test_a_contrastive_model(devices, contrastive_folders, tmp_path, monkeypatch, kind, layout):
    folder, frames = contrastive_folders[kind], None if kind == "XCLIP" else 2
    expected = on_the_cpu(contrastive_results, folder, frames)
    monkeypatch.setenv("INTERP_CACHE", str(tmp_path / "other"))
    assert_agree(contrastive_results(loaded(folder, devices, layout, monkeypatch, frames=frames)), expected)


@pytest.mark.parametrize(
    ("kind", "split"), [*((kind, False) for kind in GENERATIVE), ("smolvlm", True), ("gemma4", True)]
)
def test_teaching(devices, family_folder, tmp_path, monkeypatch, kind, split):
    monkeypatch.setattr("interp.methods.teach.teaching.write_report", lambda out, found, *_, **__: saved(out, found))
    clips = told_by_pictures().where(scene=list(map(str, range(9))), question=["Who?", "Day?"])
    if kind in TEXT_ONLY:
        clips = interp.ClipSet(replace(clip, video=None, question=f"{clip.id}?") for clip in clips)
    options = QUICK | {"first_block": 2, "epochs": 2, "max_new_tokens": 1, "rivals": False, "explain": False}

    def saved(out, findings):
        findings.files["adapter"].save(out / "adapter")

    def results(device):
        model = interp.load(family_folder(kind), device=device, dtype="float32")
        taught = interp.teach(model, clips, tmp_path / device, cache=False, **options | {"learning_rate": 1e-3})
        return {
            "loss": taught.tables["teach_losses"]["loss"],
            "after": interp.record(taught.model, clips[0], cache=False)[4],
        }

    expected = results("cpu")
    if split:
        split_when_loaded(monkeypatch, devices, lambda module: second_block(module, False)[:-1] + "3")
    assert_agree(results(devices[0]), expected)


def test_the_doctor_passes_half_precision_and_an_edit_that_changes_nothing_is_exact(devices, family_folder):
    model = interp.load(family_folder("qwen3_vl"), device=devices[0], dtype="bfloat16", frames=2)
    assert interp.doctor(model).query("not passed").values.tolist() == []
    same = interp.edited(model, lambda x: x, layer=2)
    np.testing.assert_array_equal(interp.record(same, twins(True)), interp.record(model, twins(True)))


def test_changed_signs_change_the_hash_of_weights_on_a_device(devices, family_folder):
    module = hf.AutoModelForCausalLM.from_pretrained(family_folder("llama")).requires_grad_(False)
    model = interp.load(module, processor=hf.AutoTokenizer.from_pretrained(family_folder("llama")))
    at_home = model.identity
    module.to(devices[0])
    hashes = [model.identity.weights]
    for neuron in range(8):
        module.model.layers[1].mlp.up_proj.weight[neuron] *= -1
        hashes.append(model.identity.weights)
    assert hashes[0] == at_home.weights and len(set(hashes)) == len(hashes)


def test_weights_that_do_not_fit_are_loaded_once_and_blamed(simulated, family_folder, monkeypatch):
    loads, load = [], hf.AutoModelForCausalLM.from_pretrained
    monkeypatch.setattr(hf.AutoModelForCausalLM, "from_pretrained", lambda *a, **k: loads.append(1) or load(*a, **k))
    gc.collect()
    simulated.limit = simulated.live + 50_000
    with pytest.raises(interp.InterpError, match=r"the weights of .* do not fit in memory"):
        interp.record(interp.load(family_folder("llama"), device="sim:0"), twins(False))
    assert loads == [1]


def test_a_pass_that_stops_early_leaves_nothing_for_the_garbage_collector(simulated, family_folder):
    model = interp.load(family_folder("qwen3_vl"), device="sim:0", frames=2)
    interp.record(model, twins(True))
    gc.collect()
    before = simulated.live
    gc.disable()
    try:
        interp.record(model, twins(True), regime="guided")
    finally:
        gc.enable()
    assert simulated.live <= before


def test_the_simulated_device_refuses_what_cuda_refuses(simulated):
    first, second, host = torch.ones(3, device="sim:0"), torch.ones(3, device="sim:1"), torch.ones(3)
    index = torch.arange(2, device="sim:0")
    for action in (
        lambda: first + second,
        lambda: first @ host,
        first.numpy,
        lambda: host[index],
        lambda: second[index],
    ):
        with pytest.raises((RuntimeError, TypeError)):
            action()
