"""A PEFT adapter's folder: naming it without torch, and putting it on a model."""

import json
import warnings
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from interp.core.digests import digest, file_digest
from interp.core.errors import InterpError, InterpWarning, listing
from interp.core.identity import ModelIdentity, short_name

if TYPE_CHECKING:
    from transformers import PreTrainedModel

CONFIG = "adapter_config.json"
WEIGHTS = "adapter_model.safetensors"
RECORD = "teaching.json"
"""What `interp teach` trained an adapter on, and what it measured."""
LEARNT = "learnt"
_SHAPE_ITS_INPUTS = ("resolution", "system_prompt", "reasoning")
_LANGUAGE_PARTS = (".text_model.", ".language_model.", ".lm_head.")


@dataclass(frozen=True)
class PeftFolder:
    """`weights` hashes the two files that PEFT reads. One that is `language_only` leaves frames' features alone.

    `config` is PEFT's, and `record` is empty unless interp taught it.
    """

    folder: Path
    weights: str
    language_only: bool
    config: dict[str, Any]
    record: dict[str, Any]

    @property
    def loading(self) -> dict[str, Any]:
        """The arguments of `interp.load` that give the model as it was trained."""
        taught_on = self.record.get("model", {})
        settings = {name: taught_on[name] for name in ("frames", "fps", *_SHAPE_ITS_INPUTS) if taught_on.get(name)}
        return {"model": self.config.get("base_model_name_or_path"), "revision": self.config.get("revision")} | settings

    def warn_of_misuse(self, model: ModelIdentity) -> None:
        """Say so if it failed its test, or was trained on another model than this or with other settings."""
        problems = []
        if (base := self.loading["model"]) and short_name(base) != short_name(model.name):
            problems.append(f"was trained on {base}, not on {model.name}")
        # A commit and the hash of a folder differ in length, and cannot be compared.
        elif (
            len(weights := self.record.get("model", {}).get("weights", "")) == len(model.weights)
            and weights != model.weights
        ):
            problems.append(f"was trained on other weights than {model.name} now has")
        for name in _SHAPE_ITS_INPUTS if self.record else ():
            if (then := self.loading.get(name)) != (getattr(model, name) or None):
                problems.append(f"was taught with {name} {then}, so its rates do not hold for {getattr(model, name)}")
        if self.record.get("verdict", LEARNT) != LEARNT:
            problems.append("failed its test; its README.md says how")
        for problem in problems:
            warnings.warn(f"the adapter {self.folder} {problem}", InterpWarning, stacklevel=4)

    def put_on(self, module: "PreTrainedModel") -> None:
        """Add the adapter's layers to the module, unmerged. Every weight of the file must find its place."""
        from peft import PeftConfig, PeftModel

        if _files_digest(self.folder) != self.weights:
            raise InterpError(f"the files in {self.folder} changed after interp.load; load the model again")
        advice = "load it with the model that it was trained on"
        try:
            config = PeftConfig.from_peft_type(**deepcopy(self.config))
            config.base_model_name_or_path = module.name_or_path  # `warn_of_misuse` has compared the names.
            report = PeftModel(module, config).load_adapter(str(self.folder), "default", torch_device="cpu")
        except (ValueError, TypeError, KeyError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InterpError(f"the adapter {self.folder} does not fit this model ({cause}); {advice}") from error
        if astray := [*report.missing_keys, *report.unexpected_keys]:
            raise InterpError(f"the adapter {self.folder} and the model disagree on {listing(astray, 2)}; {advice}")
        module.eval().requires_grad_(False)


def find_adapter(path: str | Path) -> PeftFolder:
    folder = Path(path).expanduser().absolute()
    if not (folder / CONFIG).is_file():
        inside = f"; did you mean {Path(path) / 'adapter'}?" if (folder / "adapter" / CONFIG).is_file() else ""
        raise InterpError(f"{path} has no {CONFIG}{inside or '; name a folder that interp teach or PEFT wrote'}")
    try:
        config = dict(json.loads((folder / CONFIG).read_bytes()))
        with safe_open(folder / WEIGHTS, "np") as file:
            names = file.keys()
        record = dict(json.loads((folder / RECORD).read_bytes())) if (folder / RECORD).exists() else {}
    except (OSError, ValueError, TypeError, SafetensorError) as error:
        raise InterpError(
            f"the adapter {path} cannot be read ({error}); it needs {CONFIG} and {WEIGHTS}, as PEFT saves them"
        ) from error
    if config.get("num_virtual_tokens") or config.get("alora_invocation_tokens"):
        raise InterpError(f"the adapter {path} changes the prompt's tokens or waits for some; use one that does not")
    language_only = all(any(part in name for part in _LANGUAGE_PARTS) for name in names)
    return PeftFolder(folder, _files_digest(folder), language_only, config, record)


def _files_digest(folder: Path) -> str:
    return digest([file_digest(folder / name) for name in (CONFIG, WEIGHTS)])
