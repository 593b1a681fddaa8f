"""An abstention gate, and its file format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.core import display
from interp.core.activations import Activations
from interp.core.digests import array_digest
from interp.core.edits import Edit
from interp.core.errors import InterpError
from interp.core.identity import ModelIdentity, require_same_inputs
from interp.core.model import Decision
from interp.core.saved import load_fitted, save_fitted
from interp.core.seen import is_seen
from interp.core.sites import Site
from interp.core.token_activations import TokenActivations
from interp.methods.gate.domain import Domain
from interp.methods.probing.direction import stored_model, stored_site
from interp.methods.probing.token_probe import bags_of, words_at

# A model has its `input_version` from format 2 on, and any `fps`, `system_prompt` and `reasoning` from format 3.
# Format 4 adds its `edits`, and the gate's `repeats_photos`, `over_tokens` and domain.
FORMAT_VERSION = 4


@dataclass(frozen=True, eq=False)
class Gate:
    """A linear probe at one layer. A prompt that it covers, and that scores above `threshold`, gets an abstention.

    `interp.fit_gate` makes one, and `interp.gated` puts it on a model.

    Args:
        weights: The probe's weights, for activations as they are recorded.
        intercept: The probe's intercept. The score is `features @ weights + intercept`.
        threshold: The score above which a prompt is stopped.
        false_abstention: The share of controls, like those that it was calibrated on, that the threshold may stop.
        calibration_scenes: How many scenes set the threshold.
        layer: The layer that is read.
        site: The tower and the pooling that are read.
        regime: The regime under which the threshold was set.
        model: The identity of the model that it was fitted on.
        _scene_digests: The scenes that it was fitted or calibrated on. Its scores leave them out.
        repeats_photos: Whether the gated model is shown a photo once for each of its `frames`. That is so for a gate
            that interp 0.2.0 or an earlier one saved, whose threshold was set that way.
        over_tokens: Whether each token of the site is scored, and a prompt by its highest. Otherwise their mean is.
        _domain: The inputs that it covers. With none, as in a gate of interp 0.2.0, it covers all.
    """

    weights: Float[np.ndarray, " d_model"]
    intercept: float
    threshold: float
    false_abstention: float
    calibration_scenes: int
    layer: int
    site: Site
    regime: str
    model: ModelIdentity
    _scene_digests: frozenset[str] = frozenset()
    repeats_photos: bool = False
    over_tokens: bool = False
    _domain: Domain | None = None

    def __repr__(self) -> str:
        reads = f"each token of {self.site.tokens}" if self.over_tokens else self.site
        return f"Gate({self.model.name}, {reads}, layer {self.layer}, false abstention {self.false_abstention:g})"

    def _repr_html_(self) -> str:
        about = {
            "model": self.model.label,
            "reads": f"layer {self.layer}, at {'each token of ' if self.over_tokens else ''}{self.site.tokens}",
            "stops": f"scores above {self.threshold:.3g}, set for {100 * self.false_abstention:.3g}% of controls",
            "calibrated on": f"{self.calibration_scenes} scenes, under the regime {self.regime!r}",
            "covers": "inputs like those that it was fitted on"
            if self._domain
            else "every input, for want of a domain",
        }
        return display.heading("Gate") + display.facts(about)

    @property
    def edits(self) -> tuple[Edit, ...]:
        return ()

    def decisions(self, acts: Activations | TokenActivations) -> pd.DataFrame:
        """Say what the gate would do with recorded clips. No model runs.

        Args:
            acts: From `interp.record` at the gate's pooling, or for a gate `over_tokens` from `interp.record_tokens`.

        Returns:
            The clips' table, with each one's `score`, whether it is `covered`, and whether it is `stopped`. A gate over
            tokens adds the `word` that gave the score. Leave a clip that it was `fitted_on` out of any rate.
        """
        self._require_reads(acts)
        decided = pd.DataFrame(map(self._decide, bags_of(acts, self.layer).split()))
        if isinstance(acts, TokenActivations):
            decided["word"] = words_at(acts, decided["token"].tolist())
        fitted_on = is_seen(acts.clips, acts._marks, self.fitted_on)
        return acts.clips.table.assign(**decided.drop(columns="token"), fitted_on=fitted_on)

    def _require_reads(self, acts: Activations | TokenActivations) -> None:
        self.require_fits(acts.model)
        if acts.site != self.site or isinstance(acts, TokenActivations) != self.over_tokens:
            how = f"use record_tokens with tokens={self.site.tokens!r}" if self.over_tokens else "record that pooling"
            raise InterpError(f"the gate reads {self.site}, and these activations are not of that; {how}")

    def _decide(self, features: Float[np.ndarray, "token d"]) -> Decision:
        scores = self.scores(features)
        domain = self._domain
        covered = domain is None or bool(domain.distances(features.mean(axis=0, keepdims=True))[0] <= domain.limit)
        return Decision(
            float(scores.max()), covered, covered and bool(scores.max() > self.threshold), int(scores.argmax())
        )

    def scores(self, features: Float[np.ndarray, "*clips d"]) -> Float[np.ndarray, " clip"]:
        """Return each clip's log-odds of being void, or for a gate over tokens each token's.

        Args:
            features: Activations at the gate's layer and site, as `[clip, d_model]`: `acts[gate.layer]`.
        """
        if np.shape(features)[1:] != self.weights.shape:
            raise InterpError(f"the features have shape {np.shape(features)}; give one layer: acts[gate.layer]")
        # Summed a row at a time, because a matrix product can give equal rows unequal last digits.
        return (features * self.weights).sum(axis=1) + self.intercept

    @property
    def key(self) -> tuple[object, ...]:
        """All that decides what the gate does to a model. It is part of the cache key of gated responses."""
        key: tuple[object, ...] = self.layer, str(self.site), array_digest(self.weights), self.intercept, self.threshold
        if self._domain is not None:
            key += (*map(array_digest, self._domain.arrays.values()), self._domain.limit)
        return (*key, "over tokens") if self.over_tokens else key

    def require_fits(self, model: ModelIdentity) -> None:
        """Raise unless the model has the weights and the settings that the gate was calibrated with.

        Args:
            model: The identity of the model that is to be gated.
        """
        require_same_inputs("the gate", self.model, model, "weights", "dtype")
        if self.model.edits not in ("", model.edits):
            raise InterpError(f"the gate was fitted on {self.model.label}; make the same edits, with the same keys")

    @property
    def fitted_on(self) -> frozenset[str]:
        """The marks of the scenes that it was fitted or calibrated on."""
        return self._scene_digests

    def save(self, path: str | Path) -> None:
        """Write the gate as a safetensors file.

        Args:
            path: The file to write. One that exists is replaced.
        """
        # These keys are the file format. They stay as they are when a field is renamed.
        stored = {
            "site": self.site.as_json(),
            "model": self.model.as_json(),
            "marks": sorted(self._scene_digests),
            "intercept": self.intercept,
            "threshold": self.threshold,
            "false_abstention": self.false_abstention,
            "calibration_scenes": self.calibration_scenes,
            "layer": self.layer,
            "regime": self.regime,
            "repeats_photos": self.repeats_photos,
            "over_tokens": self.over_tokens,
            "limit": self._domain.limit if self._domain else None,
        }
        save_fitted(
            path,
            "gate",
            FORMAT_VERSION,
            stored,
            {"weights": self.weights} | (self._domain.arrays if self._domain else {}),
        )

    @classmethod
    def load(cls, path: str | Path) -> "Gate":
        """Read a gate back. A damaged file, or one of a newer format, is an `InterpError`.

        Args:
            path: A file that `Gate.save` or `interp gate` wrote.
        """

        def build(**stored: Any) -> Gate:
            return cls(
                weights=stored["weights"],
                intercept=stored["intercept"],
                threshold=stored["threshold"],
                false_abstention=stored["false_abstention"],
                calibration_scenes=stored["calibration_scenes"],
                layer=stored["layer"],
                site=stored_site(stored["site"]),
                regime=stored["regime"],
                model=stored_model(stored["model"]),
                _scene_digests=frozenset(stored["marks"]),
                repeats_photos=stored.get("repeats_photos", True),
                over_tokens=stored.get("over_tokens", False),
                _domain=Domain(*(stored[name] for name in ("centre", "scale", "axes", "limit")))
                if "axes" in stored
                else None,
            )

        return load_fitted(path, "gate", FORMAT_VERSION, build)
