"""A model with an adapter that is being trained. It starts each pass at the lowest block that has to run."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from interp.core.errors import InterpError
from interp.core.teaching import FirstTokens, Readout, Training
from interp.models.generative.runtime import Runtime
from interp.models.sources.hardware import device_of
from interp.models.sources.peft_folders import CONFIG, WEIGHTS
from interp.models.sources.weights import load_processor, without_progress_bar
from interp.models.training.lessons import Lesson, logits_at

# The layers through which a block's attention and its MLP write to the residual stream.
_WRITERS = ("o_proj", "out_proj", "c_proj", "dense", "down_proj", "fc2", "dense_4h_to_h")
_ALPHA_A_RANK = 2
# A block saves some 200 kB a token at 8B for the backward pass. Past this, it runs again then, and saves nothing.
MOST_SAVED_TOKENS = 2048
_LATER_TOKENS = 4
_KEPT_TOKENS = 128


class Student:
    """Loads weights of its own, so that the plain model never changes. `start` is the block that lessons enter."""

    def __init__(self, runtime: Runtime, training: Training, start: int) -> None:
        self._module, paths = runtime.load_module()
        self._training = training
        self._lesson: Lesson
        blocks = list(self._module.get_submodule(paths.blocks))
        targets = [
            f"{paths.blocks}.{layer}.{name}"
            for layer in range(training.first_block, len(blocks))
            for name, _ in blocks[layer].named_modules()
            if name.rpartition(".")[2] in _WRITERS
        ]
        if not targets:
            raise InterpError(f"interp finds no output projection to train in the blocks of {runtime.source.name}")
        config = LoraConfig(r=training.rank, lora_alpha=_ALPHA_A_RANK * training.rank, target_modules=targets)
        config.fan_in_fan_out = type(self._module.get_submodule(targets[0])).__name__ == "Conv1D"
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(training.seed % 2**32)
            self._peft = get_peft_model(self._module, config).eval()
        # With whole paths in a fixed order, where PEFT would shorten them and keep a set.
        self._config = config.to_dict() | {"target_modules": targets, "inference_mode": True}
        self.weights = {name: each for name, each in self._module.named_parameters() if each.requires_grad}
        self._last = targets[-1]
        self._optimiser = torch.optim.AdamW(self.weights.values(), weight_decay=0.0)

        for layer, block in enumerate(blocks):
            block.forward = self._skipped if layer < start else partial(self._run_block, block.forward, layer == start)
        if runtime.family.embeds_for_each_block:
            tower = self._module.get_submodule(paths.blocks.rpartition(".")[0])
            tower.register_forward_pre_hook(self._with_embeddings, with_kwargs=True)

    def _skipped(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._lesson.residual

    def _run_block(
        self, forward: Callable[..., Any], is_first: bool, hidden_states: Tensor, *args: Any, **kwargs: Any
    ) -> Any:
        if is_first:
            hidden_states = self._lesson.residual.to(device_of(self._module))
        if hidden_states.shape[1] > MOST_SAVED_TOKENS and torch.is_grad_enabled():
            return checkpoint(partial(forward, **kwargs), hidden_states, *args, use_reentrant=False)
        return forward(hidden_states, *args, **kwargs)

    def _with_embeddings(self, _: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        return args, kwargs | {"inputs_embeds": self._lesson.embeddings.to(kwargs["inputs_embeds"].device)}

    def _logits(self, lesson: Lesson) -> Float[Tensor, "target vocabulary"]:
        self._lesson = lesson
        return logits_at(self._module, lesson.tree.arguments(self._module), lesson.places)

    @torch.no_grad()
    def require_like_plain(self, lesson: Lesson) -> None:
        """Before any training: raise unless a pass that starts part of the way up ends as the whole one did."""
        gaps = lesson.divergences(self._logits(lesson)).cpu()[lesson.held]
        if (gaps > (1e-4 if self._module.dtype == torch.float32 else 0.05)).any():
            raise InterpError(
                "this model's upper blocks need more from below than the residual stream, so interp cannot teach it"
            )

    @torch.enable_grad()
    def add_gradients(self, lessons: Iterable[Lesson], prompts: int) -> float:
        """Give the loss, which is summed over each prompt's targets and averaged over the `prompts`."""
        total = 0.0
        for lesson in lessons:
            divergences = lesson.divergences(self._logits(lesson))
            weights = torch.where(lesson.held, 1.0, self._training.void_weight).to(divergences.device)
            loss = divergences @ weights / prompts
            loss.backward()
            total += loss.item()
        return total

    def step(self, share_of_rate: float) -> None:
        nn.utils.clip_grad_norm_(self.weights.values(), 1.0)
        self._optimiser.param_groups[0]["lr"] = share_of_rate * self._training.learning_rate
        self._optimiser.step()
        self._optimiser.zero_grad()

    @contextmanager
    def _tapped(self, lesson: Lesson) -> Iterator[tuple[Tensor, Tensor, Callable[[Tensor], Tensor]]]:
        """Give the logits, the last trained layer's input, and a function for gradients by its output, by target."""
        kept: list[Tensor] = []

        def tap(_: nn.Module, args: tuple, output: Tensor) -> Tensor:
            kept.extend([args[0], torch.zeros_like(output, requires_grad=True)])
            return output + kept[-1]

        def at_targets(by_token: Tensor) -> Tensor:
            return by_token.flatten(0, -2)[lesson.places.tolist()].detach().float().cpu()

        self._module.requires_grad_(False)
        with torch.enable_grad(), self._module.get_submodule(self._last).register_forward_hook(tap):
            logits = self._logits(lesson)
            yield (
                logits,
                at_targets(kept[0]),
                lambda y: at_targets(torch.autograd.grad(y, kept[1], retain_graph=True)[0]),
            )

    def first_tokens(self, lesson: Lesson, token: int) -> FirstTokens:
        """After training: how near each prompt is to starting its reply with this token."""
        first, later = lesson.depths == 0, (lesson.depths > 0) & (lesson.depths <= _LATER_TOKENS)
        with self._tapped(lesson) as (logits, inputs, gradient):
            logits = logits[first.nonzero()[:, 0].tolist()]
            margins = logits[:, token] - logits.index_fill(1, logits.new_tensor(token).long(), -torch.inf).amax(1)
            slopes = gradient(margins.sum())[first]
        return FirstTokens(*(each.numpy() for each in (margins.detach().cpu(), slopes, inputs[first], inputs[later])))

    def raising(self, lesson: Lesson, token: int, others: Sequence[int]) -> Float[np.ndarray, " d"]:
        """The least change to the last trained layer's output that raises this logit, and moves the `others` as one.

        The others come in order of importance, and only so many are kept as leave the change most of its freedom.
        """
        with self._tapped(lesson) as (logits, _, gradient):
            own = gradient(logits[0, token])[0]
            kept = [each for each in others if each != token][: min(_KEPT_TOKENS, len(own) // 4)]
            rivals = torch.stack([gradient(logits[0, each])[0] for each in kept])
        slopes = (torch.cat([own[None], rivals]) - rivals.mean(0)).double().numpy()
        return np.linalg.pinv(slopes, 1e-4)[:, 0]

    def state(self, losses: list[float]) -> bytes:
        """All that training needs to go on from here."""
        tensors = {"losses": torch.tensor(losses, dtype=torch.float64)}
        for name, weight in self.weights.items():
            own = {"weight": weight} | self._optimiser.state[weight]
            tensors |= {f"{name}:{part}": each.detach().cpu() for part, each in own.items()}
        return save(tensors)

    @torch.no_grad()
    def restore(self, state: bytes) -> list[float]:
        """Take up a `state`, and give the losses of its steps."""
        tensors = load(state)
        losses = tensors.pop("losses").tolist()
        for key, tensor in tensors.items():
            name, part = key.split(":")
            weight = self.weights[name]
            if part == "weight":
                weight.copy_(tensor)
            else:
                self._optimiser.state[weight][part] = tensor.clone() if part == "step" else tensor.to(weight, copy=True)
        return losses

    def files(self, base: dict[str, str], readout: Readout | None = None) -> dict[str, bytes]:
        """The files of a PEFT adapter. `base` says which model it is for."""
        trained = get_peft_model_state_dict(self._peft, save_embedding_layers=False)
        weights, config = {name: each.cpu() for name, each in trained.items()}, self._config | base
        if readout is not None:
            # Every layer gets the further rank, since servers expect them all to have the same.
            weights = {
                name: pad(each, (0, 1) if ".lora_B." in name else (0, 0, 0, 1)) for name, each in weights.items()
            }
            last = f"base_model.model.{self._last}"
            weights[f"{last}.lora_A.weight"][-1] = torch.tensor(readout.reads)
            weights[f"{last}.lora_B.weight"][:, -1] = torch.tensor(readout.writes / _ALPHA_A_RANK)
            config |= {"r": config["r"] + 1, "lora_alpha": config["lora_alpha"] + _ALPHA_A_RANK}
        return {
            WEIGHTS: save(weights, {"format": "pt"}),
            CONFIG: (json.dumps(config, indent=2, sort_keys=True) + "\n").encode(),
        }


def save_merged(runtime: Runtime, folder: Path) -> None:
    """Write a model that was loaded with an adapter as a plain checkpoint, with its processor."""
    module, _ = runtime.load_module()
    for path, layer in list(module.named_modules()):
        if hasattr(layer, "lora_A"):
            layer.merge(safe_merge=True)
            module.set_submodule(path, layer.get_base_layer())
    with without_progress_bar():
        module.save_pretrained(folder)
    load_processor(runtime.source, runtime.family.auto_processor_class).save_pretrained(folder)
