"""Finding a model's files and naming its weights, without loading them."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from safetensors import SafetensorError

from interp.core.digests import digest, file_digest
from interp.core.errors import AbsentModelError, InterpError
from interp.core.reasoning import MARKING_TOKENS
from interp.models.transformers_types import Config

_MODEL_FILES = (".safetensors", ".json", ".txt", ".model", ".jinja")
_HUB_SECONDS = 5
_MARK_OF_TYPE = {"gemma4": "<channel|>", "gpt_oss": "<|channel|>"}  # Known even where the files are gone.


@dataclass(frozen=True)
class Checkpoint:
    """A model's files, on the Hub or in a `folder`.

    `weights` is a hub commit, or a hash of the folder's weights, configuration and tokenizer. `signature` hashes the
    sizes and times of the folder's files, to notice that they have changed since.
    """

    name: str
    weights: str
    config: Config
    folder: Path | None = None
    signature: str = ""
    recorded_with: str = ""
    """Set for a checkpoint that is known only from a cache: the library versions that filled it."""
    initialised_by: str = ""
    """Likewise, the library versions that drew its untrained weights, if the cache holds results of those."""
    noted_marks: frozenset[str] = frozenset()
    """Likewise, what `reasoning_marks` gave where the files were."""

    def reasoning_marks(self) -> frozenset[str] | None:
        """Find the control tokens that set the model's reasoning apart. None if no file on the disk says."""
        for model_type, mark in _MARK_OF_TYPE.items():
            if self.config.get("model_type", "").startswith(model_type):
                return frozenset({mark})
        if self.recorded_with:
            return self.noted_marks
        name = "tokenizer.json"
        found = self.folder / name if self.folder else try_to_load_from_cache(self.name, name, revision=self.weights)
        return _marks_in(Path(found), self.weights) if isinstance(found, str | Path) else None

    def open(self, loader: Any, **options: object) -> Any:
        """Call a transformers class's `from_pretrained` on exactly the files that `weights` names."""
        if self.recorded_with:
            raise AbsentModelError(
                f"the cache lacks a result, and {self.name} is not here to compute it; use the clips, frames, "
                "resolution and prompts that it was run with, or make the model available. Results of an earlier "
                "input version are never served"
            )
        options["trust_remote_code"] = False
        try:
            if self.folder is not None:
                if _signature(self.folder) != self.signature:
                    raise InterpError(f"the files in {self.name} changed after interp.load; load the model again")
                return loader.from_pretrained(self.folder, **options)
            # Kept to the disk, transformers puts defaults in place of files that are not downloaded yet. Let out to
            # a hub that does not answer, it retries for minutes.
            offline = {"local_files_only": not _hub_is_reachable(self.name, self.weights)}
            if loader.__name__.startswith("AutoModel"):  # Its search for an adapter is told separately.
                options["adapter_kwargs"] = offline
            return loader.from_pretrained(self.name, revision=self.weights, **offline, **options)
        except InterpError:
            raise
        # Absent files are reported in all these ways.
        except (OSError, ValueError, TypeError, AttributeError, SafetensorError) as error:
            raise self.incomplete(_first_line(error)) from error

    def incomplete(self, cause: str) -> InterpError:
        """Make the error for files that are missing or damaged."""
        hub = "" if self.folder else ", or that the Hugging Face Hub can be reached"
        return InterpError(f"{self.name} cannot be loaded: {cause}; check that its files are all there and whole{hub}")


def find_checkpoint(name: str, revision: str | None) -> Checkpoint:
    """Find a folder or a hub model. A model that was downloaded before is found without the network."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        if (folder / "adapter_config.json").exists() and not (folder / "config.json").exists():
            raise InterpError(f"{name} is an adapter; name its model, and give this folder as adapter (--adapter)")
        config = _read_config(folder / "config.json")
        if not any(folder.glob("*.safetensors")):
            raise InterpError(f"{name} holds no .safetensors weights; write them with save_pretrained")
        hashes = {path.name: file_digest(path) for path in _model_files(folder)}
        return Checkpoint(name, digest(hashes), config, folder.absolute(), _signature(folder))
    try:
        found = try_to_load_from_cache(name, "config.json", revision=revision)
        path = Path(found if isinstance(found, str) else hf_hub_download(name, "config.json", revision=revision))
    except Exception as error:  # The hub client raises its own, its HTTP library's and the operating system's errors.
        raise InterpError(
            f"unknown model {name!r}: it is not a folder and the Hugging Face Hub did not give it "
            f"({type(error).__name__}); check the name, your access to it and the network"
        ) from error
    return Checkpoint(name, path.parent.name, _read_config(path))


@cache
def _marks_in(path: Path, weights: str) -> frozenset[str] | None:
    """Read a tokenizer's added tokens, once for the `weights` that name its file. Its vocabulary is slow to parse."""
    try:
        text = path.read_text(encoding="utf-8")
        tokens, _ = json.JSONDecoder().raw_decode(text, text.index("[", text.index('"added_tokens"')))
        return MARKING_TOKENS.intersection(token["content"] for token in tokens if token["special"])
    except (OSError, ValueError, KeyError, TypeError):  # Loading the tokenizer will say what is wrong.
        return None


def _hub_is_reachable(name: str, commit: str) -> bool:
    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json", revision=commit), timeout=_HUB_SECONDS)
    except Exception:  # Of as many kinds as in `find_checkpoint`.
        return False
    return True


def _read_config(path: Path) -> Config:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise InterpError(f"{path} is missing or not JSON; name a folder written by save_pretrained") from error


def _model_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in _MODEL_FILES and path.is_file())


def _signature(folder: Path) -> str:
    return digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in _model_files(folder)])


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
