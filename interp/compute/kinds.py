"""Whether a model is of the kind that some work needs."""

from interp.core.errors import InterpError
from interp.core.model import Classifier, Model
from interp.models.generative.model import GenerativeModel
from interp.models.local_model import LocalModel


def require_generative(model: Model, cannot: str = "be steered or gated") -> GenerativeModel:
    """The model, once it is clear that it is local, generates text and has no gate on."""
    if not isinstance(model, GenerativeModel):
        raise InterpError(f"{model.identity.name} cannot {cannot}; use a local generative model")
    if model.gate is not None:
        raise InterpError(f"this {model.identity.name} is gated; pass the model that interp.load returned")
    return model


def require_transformers(model: Model) -> LocalModel:
    if not isinstance(model, LocalModel):
        raise InterpError(
            f"{model.identity.name} is no transformers model on this machine, so interp does not know its tokens or "
            "the parts of its blocks; load one that is"
        )
    return model


def require_contrastive(model: Model) -> Classifier:
    if not isinstance(model, Classifier):
        raise InterpError(
            f"{model.identity.name} does not embed texts; use a contrastive model, such as SigLIP, or an encoder"
        )
    return model


def untrained_twin(model: Model, seed: int) -> Model:
    if not isinstance(model, LocalModel):
        raise InterpError(f"{model.identity.name} has no untrained form; only a local transformers model has one")
    return model.untrained(seed)
