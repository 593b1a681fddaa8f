"""A model that the user has already loaded: with transformers, PEFT, nnsight or TransformerLens."""

from threading import RLock
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from interp.core.errors import InterpError
from interp.models.transformers_types import Config, Processor

if TYPE_CHECKING:
    from transformer_lens.model_bridge import TransformerBridge
    from transformers import PreTrainedModel

_LOCKS: WeakKeyDictionary[object, Any] = WeakKeyDictionary()


class InMemory:
    """The user's own transformers `module` and its `processor`, with the `bridge` around it if it came in one."""

    def __init__(self, model: object, processor: Processor) -> None:
        from interp.models.sources.fingerprint import Fingerprint

        self.bridge: TransformerBridge | None = model if hasattr(type(model), "boot_transformers") else None
        self.module = _unwrap(model)
        self._wrapper = wrapper = model if model is not self.module else None
        self.processor: Processor = (
            processor or getattr(wrapper, "processor", None) or getattr(wrapper, "tokenizer", None)
        )
        if self.processor is None:
            raise InterpError("a loaded model needs its processor or tokenizer too; pass processor=")
        class_name = type(self.module).__name__
        self.config: Config = self.module.config.to_dict() | {"architectures": [class_name]}
        self.name = f"{self.module.config.name_or_path or class_name} (in memory)"
        self._fingerprint = Fingerprint(self.module, self.processor)
        self.lock = _LOCKS.setdefault(self.module, RLock())  # One module may be loaded several times.

    @property
    def dtype(self) -> str:
        return str(self.module.dtype).removeprefix("torch.")

    def hashes(self) -> tuple[str, str]:
        """The `weights` and the `state` of its identity, which follow the model as it changes."""
        with self.lock:
            return self._fingerprint.weights(), self._fingerprint.state()

    def require_no_hooks(self) -> None:
        """Refuse a model that has a hook of the user's own on it."""
        from interp.models.sources.fingerprint import foreign_hooks
        from interp.models.sources.inference import require_no_global_hooks

        require_no_global_hooks()
        if type(self._wrapper).__module__.startswith("nnsight") and getattr(self._wrapper, "_edits", None):
            raise InterpError(
                f"{self.name} has edits stored by nnsight, which interp would leave out; call clear_edits(), and use "
                "interp.edited"
            )
        for path in foreign_hooks(self.module):
            raise InterpError(
                f"{self.name} has a hook on {path!r}, whose effect the cache could not tell apart; remove it, and use "
                "interp.edited"
            )


def _unwrap(model: Any) -> "PreTrainedModel":
    """Find the transformers model inside an nnsight model, a `TransformerBridge` or a PEFT model."""
    from transformers import PreTrainedModel

    inner = model
    if type(model).__module__.startswith("nnsight"):
        if not getattr(model, "dispatched", True):
            model.dispatch()
        inner = model._module
    inner = getattr(inner, "original_model", inner)
    if hasattr(inner, "get_base_model"):  # PEFT puts its layers inside the base model.
        if inner.active_peft_config.is_prompt_learning:
            raise InterpError("this adapter adds virtual tokens, which interp does not; use one that changes weights")
        inner = inner.get_base_model()
    if not isinstance(inner, PreTrainedModel):
        raise InterpError(
            f"a {type(model).__name__} is not a model name, a folder, a transformers model or an encoder; an encoder "
            "needs version, d_model, embed_videos and embed_texts"
        )
    return inner
