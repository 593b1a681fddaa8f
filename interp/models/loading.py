"""`interp.load`: from a name, a folder, an address or an object to a model."""

import re
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from interp.core.arguments import public
from interp.core.errors import InterpError, require_at_least, require_choice
from interp.core.files import Cache, cache_root
from interp.core.frames import DEFAULT_FRAMES, require_rate
from interp.core.identity import ModelIdentity
from interp.core.limits import require_within
from interp.core.model import Encoder, Model
from interp.core.reasoning import REASONING
from interp.models.classifiers.adapter import ContrastiveAdapter
from interp.models.classifiers.contrastive import ContrastiveModel
from interp.models.families import family_of, input_version
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.model import GenerativeModel
from interp.models.local_model import LocalModel
from interp.models.sources.checkpoints import Checkpoint, find_checkpoint
from interp.models.sources.endpoint.model import EndpointModel
from interp.models.sources.hardware import choose_dtype
from interp.models.sources.in_memory import InMemory
from interp.models.sources.known_models import find_in_cache
from interp.models.sources.peft_folders import find_adapter
from interp.models.sources.source import LoadOptions, Source

_ENDPOINT = re.compile(r"(?P<name>.+?)@(?P<address>https?://.+)")


@public
def load(
    model: str | Path | object,
    *,
    processor: object = None,
    adapter: str | Path | None = None,
    frames: int | None = None,
    fps: float | None = None,
    resolution: int | None = None,
    device: str | None = None,
    dtype: str | None = None,
    batch_size: int = 8,
    revision: str | None = None,
    blocks: str | None = None,
    system_prompt: bool = False,
    reasoning: str | None = None,
    untrained_seed: int | None = None,
    cache: Cache = None,
) -> Model:
    """Name a Hugging Face model by hub id or folder, or wrap one of your own. Weights load on the first cache miss.

    Args:
        model: A hub id, a folder, or `NAME@URL` for an OpenAI-compatible endpoint. It can also be a loaded
            transformers or PEFT model, an nnsight model, a `TransformerBridge`, an `Encoder`, or ViCLIP, VideoCLIP-XL
            or BioViL-T as its makers' code loads it.
        processor: The processor or tokenizer of a loaded model that does not carry its own.
        adapter: The folder of a PEFT adapter, from `interp teach` or of your own, to put on a hub model or a folder.
        frames: How many evenly spaced frames of each clip the model sees. By default 8, or the number that it was
            built for.
        fps: Frames for each second of a clip, in place of a fixed number. `frames` is then the most that a clip gets.
        resolution: The side of a frame, in pixels. By default the model's own.
        device: Where the model runs. By default CUDA, MPS or the CPU, whichever is there first. `auto` spreads the
            model over all GPUs.
        dtype: `float32`, `bfloat16` or `float16`. By default bfloat16 on CUDA and float32 elsewhere.
        batch_size: How many prompts run in one pass, or how many requests an endpoint gets at once.
        revision: A branch, tag or commit of a hub model.
        blocks: The path of the language model's blocks, such as `model.layers`, where they cannot be found.
        system_prompt: Give each regime's instructions as a system turn, and the question alone as the user's.
        reasoning: `off`, `on`, or an effort: `low`, `medium` or `high`. By default the model's own. A model that has
            no such setting is an error.
        untrained_seed: With this, the model has freshly initialised weights from this seed in place of its own, which
            are neither downloaded nor changed. Its activations are a baseline for `probe_baselines`.
        cache: The cache folder in which to look up a name that cannot be found, so that its results can still be
            read. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        A model for `record`, `ask` and the studies. Its `identity` says which weights and settings it has.
    """
    require_rate(fps)
    fps = None if fps is None else float(fps)
    if reasoning is not None:
        require_choice("reasoning", reasoning, REASONING)
    if frames is not None:
        require_at_least("frames", frames, 1)
    require_within("frames", "frames sampled from a clip", frames or 1, "ask for fewer")
    require_at_least("batch_size", batch_size, 1)
    has_files = isinstance(model, str | Path) and not _ENDPOINT.fullmatch(str(model))
    if adapter is not None and (not has_files or untrained_seed is not None):
        raise InterpError(
            "adapter goes on the trained weights of a hub id or a folder; give it to your own model with PEFT, or to "
            "an endpoint's server"
        )
    if not isinstance(model, str | Path | Encoder):
        from interp.models.classifiers.research_code import as_encoder

        model = as_encoder(model, processor, frames)
    if untrained_seed is not None:
        require_at_least("untrained_seed", untrained_seed, 0)
        if isinstance(model, Encoder) or (isinstance(model, str) and _ENDPOINT.fullmatch(model)):
            raise InterpError("an encoder or an endpoint has no untrained form; leave untrained_seed out")

    if isinstance(model, Encoder):
        if resolution or device or dtype or revision:
            raise InterpError("an encoder sets its own resolution, device, dtype and version; leave them out")
        _require_no_prompting("an encoder", fps, system_prompt, reasoning)
        from interp.models.classifiers.encoders import EncoderModel

        return EncoderModel(model, frames, batch_size)

    source: Source
    if isinstance(model, str | Path):
        if processor is not None:
            raise InterpError(f"{model} has its own processor; to use another, pass a loaded model with it")
        if endpoint := _ENDPOINT.fullmatch(str(model)):
            return EndpointModel(
                endpoint["name"],
                endpoint["address"],
                frames or DEFAULT_FRAMES,
                resolution,
                batch_size,
                fps=fps,
                system_prompt=system_prompt,
                reasoning=reasoning,
            )
        source, dtype = _checkpoint_and_dtype(str(model), revision, dtype, device, cache)
    else:
        source = InMemory(model, processor)
        if device or dtype or revision:
            raise InterpError("a loaded model keeps its device, dtype and weights; leave those options out")
        dtype = source.dtype

    options = LoadOptions(
        frames=frames,
        resolution=resolution,
        device=device,
        dtype=dtype,
        batch_size=batch_size,
        blocks=blocks,
        untrained_seed=untrained_seed,
        fps=fps,
        system_prompt=system_prompt,
        reasoning=reasoning,
        adapter=None if adapter is None else find_adapter(adapter),
    )
    family = family_of(source.name, source.config)
    if issubclass(family, GenerativeAdapter):
        loaded = _generative_model(source, family, options)
    else:
        _require_no_prompting(source.name, fps, system_prompt, reasoning)
        loaded = _contrastive_model(source, family, options)
    if options.adapter:
        options.adapter.warn_of_misuse(loaded._identity_with(None))
    return loaded


def _require_no_prompting(name: str, fps: float | None, system_prompt: bool, reasoning: str | None) -> None:
    if fps or system_prompt or reasoning:
        raise InterpError(
            f"{name} takes a fixed number of frames and no prompt; leave out fps, system_prompt and reasoning"
        )


def _checkpoint_and_dtype(
    name: str, revision: str | None, dtype: str | None, device: str | None, cache: Cache
) -> tuple[Checkpoint, str]:
    try:
        checkpoint = find_checkpoint(name, revision)
    except InterpError:
        if (root := cache_root(cache)) and (found := find_in_cache(root, name, revision, dtype)):
            return found
        raise
    return checkpoint, choose_dtype(dtype, device)


def _generative_model(source: Source, family: type[GenerativeAdapter], options: LoadOptions) -> LocalModel:
    frames = family.choose_frames(source.name, options.frames)
    section = "text_config" if family.sees_video else None
    block_count, d_model = _sizes(source, section, "num_hidden_layers", "hidden_size")
    identity = ModelIdentity(
        name=source.name,
        weights="",
        layers=block_count + 1,
        d_model=d_model * family.count_streams(source.config),
        dtype=options.dtype,
        frames=frames,
        resolution=family.choose_resolution(source.config, options.resolution),
        input_version=input_version(family, source.config),
        fps=options.fps if frames else None,
        system_prompt=options.system_prompt,
        reasoning=options.reasoning,
    )
    if not family.tested:  # Not every processor's outputs can simply be stacked.
        options = replace(options, batch_size=1)
    return GenerativeModel(source, family, identity, options, load)


def _contrastive_model(source: Source, family: type[ContrastiveAdapter], options: LoadOptions) -> LocalModel:
    block_count, d_model, side = _sizes(
        source, "vision_config", "num_hidden_layers", "hidden_size", "image_size", **family.vision_defaults
    )
    resolution = family.choose_resolution(source.name, side, options.resolution)
    frames = options.frames or DEFAULT_FRAMES
    if family.frame_count_key:
        (frames,) = _sizes(source, "vision_config", family.frame_count_key)
        if options.frames not in (None, frames):
            raise InterpError(f"frames is {options.frames}; {source.name} takes exactly {frames}")
    identity = ModelIdentity(
        name=source.name,
        weights="",
        layers=block_count + 1,
        d_model=d_model,
        dtype=options.dtype,
        frames=frames,
        resolution=resolution,
        input_version=input_version(family, source.config),
    )
    return ContrastiveModel(source, family, identity, options, load)


def _sizes(source: Source, section: str | None, *names: str, **defaults: int) -> list[int]:
    """Read sizes from one tower's section of the configuration.

    transformers is slow to import, so it is asked only where the file leaves out values that equal its defaults.
    """
    stated = defaults | (source.config.get(section or "") or source.config)
    if all(name in stated for name in names):
        return [stated[name] for name in names]
    from transformers import CONFIG_MAPPING, AutoConfig

    if source.config.get("model_type") not in CONFIG_MAPPING:
        raise InterpError(f"{source.name} needs its own code; load it yourself, and pass that model to interp.load")
    config = AutoConfig.for_model(**deepcopy(source.config))
    tower = getattr(config, section or "", config)
    return [getattr(tower, name) for name in names]
