"""A model that scores a clip by its cosine with each class's text. torch and the weights load on first use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Float, UInt8

from interp.core.classes import Classes
from interp.core.costs import Costs
from interp.core.edits import Edit
from interp.core.frames import Frames
from interp.core.identity import ModelIdentity
from interp.core.model import Classifier, Model, ModelInput
from interp.core.sites import HookPoint, Site, Stack
from interp.core.token_activations import TokenPieces
from interp.models.classifiers.adapter import ContrastiveAdapter
from interp.models.generative import layout
from interp.models.local_model import LocalModel
from interp.models.previews import as_pictures
from interp.models.sources.source import LoadOptions, Source

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from interp.models.classifiers.towers import Towers
    from interp.models.classifiers.tuning import PromptLearner

TEMPLATES = ("{}", "a video of {}.", "a short clip that shows {}.", "footage of {}.")
_AUTO_CLASS = "AutoModel"


class ContrastiveModel(LocalModel, Classifier):
    """A model with a vision tower and a text tower. `interp.core.model` says what each public method does."""

    templates = TEMPLATES

    def __init__(
        self,
        source: Source,
        family: type[ContrastiveAdapter],
        identity: ModelIdentity,
        options: LoadOptions,
        load: Callable[..., Model],
    ) -> None:
        super().__init__(source, identity, options, load)
        self._family = family
        self.sites = tuple(Site("vision", pooling) for pooling in family.poolings)
        self._loaded: dict[str, Any] = {}  # Edited copies share it.

    @property
    def _adapter(self) -> ContrastiveAdapter:
        from interp.models.sources.weights import load_processor

        if "adapter" not in self._loaded:
            self._loaded["adapter"] = self._family(load_processor(self._source))
        return self._loaded["adapter"]

    @property
    def _towers(self) -> "Towers":
        from interp.models.classifiers.towers import Towers
        from interp.models.sources.weights import load_weights

        if "towers" not in self._loaded:
            module = load_weights(self._source, _AUTO_CLASS, self._options)
            self._loaded["towers"] = Towers(module, self._adapter)
        return self._loaded["towers"]

    @property
    def _module(self) -> "PreTrainedModel":
        return self._towers.module

    def untrained(self, seed: int) -> "ContrastiveModel":
        options = replace(self._options, untrained_seed=seed, adapter=None)
        return ContrastiveModel(self._source, self._family, self._identity, options, self._load).with_(self.edits, None)

    def _drop_stale_state(self) -> None:
        self._loaded.pop("towers", None)

    def read(
        self, inputs: Sequence[ModelInput], classes: Classes | None = None, edit: Edit | None = None
    ) -> dict[str, Float[np.ndarray, "input ..."]]:
        pooled, features = self._towers.encode_clips(inputs, (*self.edits, edit) if edit else self.edits)
        outputs = {str(site): layers for site, layers in zip(self.sites, pooled, strict=True)}
        outputs |= {"embedding": features[:, 0], "features": features}
        if classes is not None:
            outputs["logits"] = self._towers.logits(features, self._towers.embed_classes(classes))
        return {name: values.float().cpu().numpy() for name, values in outputs.items()}

    def text_embeddings(self, texts: Sequence[str]) -> Float[np.ndarray, "text d"]:
        return np.stack([self._towers.embed_text(text).float().cpu().numpy() for text in texts])

    def stack(self, vision: bool = False) -> Stack:
        from interp.models.costs import module_for_sizes
        from interp.models.hooks.components import find_tower

        if "stack" not in self._loaded:
            tower = self._family.find_blocks(module_for_sizes(self._source, _AUTO_CLASS))
            self._loaded["stack"] = find_tower(*tower, vision=False)[1]
        return self._loaded["stack"]

    def read_site(self, inputs: Sequence[ModelInput], site: Site) -> Float[np.ndarray, "input layer d"]:
        points = [HookPoint(layer, site.component) for layer in self._towers.stack.layers(site.component)]
        means = []
        for each in inputs:
            chosen = layout.pooled_in_tower(self.token_table(each), site)
            means.append([layer.mean(0) for layer in self._towers.read_tokens(each, points, self.edits, chosen)])
        return np.array(means)

    def read_tokens(self, inputs: Sequence[ModelInput], points: Sequence[HookPoint], tokens: str) -> list[TokenPieces]:
        results: list[TokenPieces] = []
        for each in inputs:
            table = self.token_table(each)
            chosen = layout.in_tower(table, tokens)
            results.append((table[chosen], [("", self._towers.read_tokens(each, points, self.edits, chosen))]))
        return results

    def preview(self, frames: Frames) -> UInt8[np.ndarray, "frame height width 3"]:
        processed = self._adapter.process_frames(list(self._adapter.fit_frames(frames.pixels)))
        return as_pictures(processed, self._adapter.processor.image_processor)

    def plain_arguments(self, model_input: ModelInput) -> Mapping[str, Any]:
        from transformers import BatchFeature

        assert model_input.frames is not None
        return BatchFeature(self._adapter.process_frames(list(self._adapter.fit_frames(model_input.frames))))

    def token_table(self, model_input: ModelInput, vision: bool = True) -> pd.DataFrame:
        assert model_input.frames is not None
        config = self._towers.module.config.vision_config
        side = config.image_size // config.patch_size
        class_token = "class_token" in self._family.poolings
        return layout.tower_table(layout.frame_by_frame(len(model_input.frames), side, side, class_token))

    def costs(self) -> Costs:
        from interp.models.costs import measure_speeds, module_for_sizes, vision_multiplications

        pixels = (self._identity.resolution or 0) ** 2
        multiplications = vision_multiplications(module_for_sizes(self._source, _AUTO_CLASS), pixels)
        speeds = measure_speeds(self._options.dtype, self._options.device)
        return Costs(frame_seconds=multiplications * speeds.multiplying)

    def prompt_learner(self, classes: Classes) -> "PromptLearner":
        return self._towers.prompt_learner(classes)
