"""Ways into a model for your own code: its plain inputs, your own edits, and gradients."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from interp.compute.inputs import Inputs, uncached_input
from interp.compute.kinds import require_generative, require_transformers
from interp.compute.site_choice import choose_tower
from interp.core.arguments import public
from interp.core.clips import Clip, ClipSet
from interp.core.edits import Edit
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.sites import HookPoint, Stack, numbered, require_readable, token_groups
from interp.models.local_model import LocalModel


@public
def inputs(model: Model, clip: Clip, *, regime: str = "standard") -> Mapping[str, Any]:
    """What the plain transformers model takes for this clip, exactly as interp runs it. No weights are loaded.

    Args:
        model: From `interp.load`. Its frames and resolution apply.
        clip: One clip, such as `clips[0]`.
        regime: `standard`, `guided`, `json`, `raw`, or a prompt that holds `{question}`.

    Returns:
        A transformers `BatchFeature` of one row on the CPU, which `.to(device)` moves. A generative model's is for
        `forward`, `generate` or an nnsight trace. A contrastive model's has only the `pixel_values`.
    """
    return require_transformers(model).plain_arguments(uncached_input(model, clip, regime))


@public
def edited(
    model: Model,
    function: Callable[[Any], Any],
    *,
    layer: int,
    component: str = "residual",
    tokens: str = "all",
    key: Any = None,
    tower: str | None = None,
) -> Model:
    """The model, with some tokens' activations replaced by a function of them. It works wherever a model does.

    Args:
        model: From `interp.load`, or one that is edited already. It stays as it is, and the two share their weights.
        function: From a float32 `[token, d]` tensor on the model's device to another of that shape. It gets one
            prompt's `tokens` at once, and then those of the reply, a few at a time.
        layer: Where -1 is the last. Layer k is the residual stream entering block k, or what block k makes.
        component: `residual`, `attention`, `mlp`, `heads` or `head:K`.
        tokens: `all`, `prompt`, `reply`, `last`, `visual`, `question`, `suffix`, `system` or `frame:K`, or several
            joined by `+`. A vision tower has `all` and `frame:K`.
        key: A text or a number that stands for the function in cache keys. Change it whenever the function, or
            anything that it uses, changes. With none, the edited model's results are not cached.
        tower: `language` or `vision`. By default a generative model's language tower.
    """
    tower = choose_tower(model, tower)
    require_readable(component)
    identity = model.identity
    feeds_language = tower != model.sites[0].tower
    stack = Stack(identity.layers - 1, identity.d_model, 0, ("residual",))
    if feeds_language or (isinstance(model, LocalModel) and component != "residual"):
        stack = require_transformers(model).stack(feeds_language)
    layers = stack.layers(component)
    point = HookPoint(layers[layer] if -len(layers) <= layer < 0 else layer, component, feeds_language)
    stack.require(point, identity.name)
    for group in token_groups(tokens):
        frame = numbered("frame", group)
        if tower == "vision" and group != "all" and frame is None:
            raise InterpError(f"a vision tower has no token group {group!r}; choose from 'all', 'frame:K'")
        if (group == "visual" or frame is not None) and (frame or 0) >= (identity.frames or 0):
            raise InterpError(f"there is no token group {group!r}; {identity.name} is given {identity.frames} frames")
    # Printed, a tensor or a function can look the same as another.
    if not all(isinstance(part, str | int | float | None) for part in (key if isinstance(key, tuple) else [key])):
        raise InterpError(f"key is a {type(key).__name__}; give a text, a number, or a tuple of those")
    edit = Edit(point, function, tokens, None if key is None else {"function": key}, tokenwise=False)
    return model.with_((*model.edits, edit), model.gate)


@public
def log_probs(
    model: Model, clips: ClipSet, texts: Sequence[str], *, regime: str = "standard", cache: Cache = None
) -> Any:
    """The log-probability that the response to each clip starts with each text, as a tensor that carries gradients.

    They reach any tensor that the function of `interp.edited` uses, and the weights of a model that you loaded
    yourself, where those require gradients. Under `torch.no_grad()` there are none. Dropout is off.

    Args:
        model: A local generative model.
        clips: The clips of one batch. With gradients, all of them are held in memory at once.
        texts: The beginnings of responses, as in `["Yes", "No"]`.
        regime: `standard`, `guided`, `raw`, or a prompt that holds `{question}`.
        cache: The cache folder, for the frames' features. The result itself is never cached.

    Returns:
        A float32 `[clip, text]` torch tensor on the CPU.
    """
    generative = require_generative(model, "give log-probabilities")
    if not texts or not all(text.strip() for text in texts):
        raise InterpError(f"texts is {list(texts)}; give at least one, and none that is empty")
    trains = generative.trains_weights()
    maker = Inputs(model, cache, pixels=trains)
    requests = maker.requests(clips, regime)
    maker.prepare(requests)
    return generative.log_probs(list(map(maker.build, requests)), texts, whole=trains)
