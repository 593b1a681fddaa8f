"""What goes into cache keys, and how values are stored. All of this is part of the cache format.

Every field is named here by hand, so that renaming or adding one elsewhere cannot change a key.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from interp.core.classes import Classes
from interp.core.digests import array_digest, digest
from interp.core.edits import Edit, Knockout
from interp.core.frames import Sample
from interp.core.identity import UNNAMED, ModelIdentity
from interp.core.model import Completion, Decoding, Generates, Model, Prompt, PromptGate
from interp.core.sites import ADDED_TO_THE_STREAM, HookPoint
from interp.core.tracing import Change, Measure, Outcome, Patch, Readout
from interp.models.generative.model import GenerativeModel

Scope = dict[str, Any]
"""The part of a key that all the entries of one store share."""


def model_scope(identity: ModelIdentity) -> Scope:
    """The part of every key that comes from the model.

    The frames' count and rate enter through the frames themselves, and a system prompt through the rendered text.
    """
    scope: Scope = {"weights": identity.weights, "dtype": identity.dtype, "resolution": identity.resolution}
    if identity.input_version != 1:
        scope["inputs"] = identity.input_version
    if identity.reasoning:
        scope["reasoning"] = identity.reasoning
    for name, value in (("edits", identity.edits), ("state", identity.state)):
        if value:
            scope[name] = value
        if value.startswith(UNNAMED):
            scope[UNNAMED] = True
    return scope


def edited_scope(identity: ModelIdentity) -> Scope:
    """For what is compared with an unedited run. In half precision, interp 0.2.0 ran the two by other paths."""
    return {} if identity.dtype == "float32" else {"rounding": "like passes"}


def joins_scope(model: Model, point: HookPoint) -> Scope:
    """For a component that is added to the stream. interp 0.2.0 did not check that it is, where no test did."""
    is_doubtful = isinstance(model, GenerativeModel) and (point.vision or not model.is_vouched_for)
    return {"joins": "checked"} if is_doubtful and point.component in ADDED_TO_THE_STREAM else {}


def text_scope(model: Model) -> Scope:
    """The model's part of the keys of generated text. It is another where interp 0.2.0 dropped marks of reasoning."""
    identity = model.identity
    marks = model.reasoning_marks() if isinstance(model, Generates) else frozenset()
    were_kept = {"<channel|>", "<|channel|>", "[/THINK]", "</think>"} if identity.reasoning else set()
    return model_scope(identity) | ({"marks": "kept"} if marks - were_kept else {})


def model_labels(identity: ModelIdentity, detail: str = "") -> dict[str, str]:
    """What `interp cache ls` shows of a store. Labels are no part of any key."""
    size = f"{identity.resolution} px" if identity.resolution else ""
    version = f"input version {identity.input_version}" if identity.input_version > 1 else ""
    reasoning = f"reasoning {identity.reasoning}" if identity.reasoning else ""
    parts = (detail, identity.dtype, size, version, reasoning, "edited" if identity.edits else "")
    return {"model": identity.name, "detail": ", ".join(filter(None, parts))}


def prompt_key(prompt: Prompt, may_be_trimmed: bool) -> str:
    """Of a prompt before the chat template. `may_be_trimmed` says that the template could drop its outer spaces."""
    fields = {
        "text": prompt.text,
        "question_span": prompt.question_span,
        "times": prompt.times,
        "duration": prompt.duration,
    }
    if prompt.system:
        fields["system"] = prompt.system
    if prompt.raw:
        return digest(fields | {"raw": True})
    # interp 0.1.0 stored such a prompt as it renders without the trimming.
    is_padded = may_be_trimmed and prompt.text != prompt.text.strip()
    return digest(fields | {"padded": True} if is_padded else fields)


def request_key(frame_digests: Sequence[str], prompt: Prompt, rendered_digest: str) -> str:
    """Of all that a model is given for one clip."""
    fields = [frame_digests, prompt.times, prompt.duration, rendered_digest, prompt.question_span]
    return digest([*fields, "raw"] if prompt.raw else fields)


def logits_scope(classes: Classes, edit: Edit | None, generative: bool = False) -> Scope:
    scope: Scope = {"classes": {"names": classes.names, "templates": classes.templates}}
    if generative:  # interp 0.2.0 stored the log-probabilities of whole names.
        scope["scores"] = "against grey frames"
    if edit is None:
        return scope | {"edit": None}
    fields = edit.fields
    if "project" in fields and fields["share"] == 1 and _is_on_whole_residual(edit):
        return scope | {"edit": [edit.point.layer, fields["project"], fields["level"]]}
    return scope | {"edit": fields}


def text_key(text: str) -> str:
    return digest([text])


def completions_scope(decoding: Decoding, entropy: Sequence[int], gate: PromptGate | None) -> Scope:
    scope: Scope = {
        "max_new_tokens": decoding.max_new_tokens,
        "temperature": decoding.temperature,
        "entropy": list(entropy) if decoding.temperature else None,
    }
    if decoding.top_p < 1:
        scope["top_p"] = decoding.top_p
    if decoding.json_keys:
        scope["json_keys"] = list(decoding.json_keys)
    if gate and gate.edits:
        scope["steer"] = [edit.fields for edit in gate.edits]
    return scope | {"gate": gate.key} if gate else scope


def edited_responses_scope(max_new_tokens: int, openings: Sequence[str]) -> Scope:
    return {"decoding": "greedy", "max_new_tokens": max_new_tokens, "openings": list(openings)}


def edited_response_key(request: str, edits: Sequence[Edit]) -> str:
    if not edits:
        return digest([request, None])
    if len(edits) > 1:
        return digest([request, {"edits": [edit.fields for edit in edits]}])
    (edit,) = edits
    if "add" in edit.fields and _is_on_whole_residual(edit):
        return digest([request, [edit.point.layer, edit.fields["add"]]])
    return digest([request, edit.fields])


def _is_on_whole_residual(edit: Edit) -> bool:
    """Such edits have short keys, which name neither a component nor a token group."""
    return edit.point.component == "residual" and not edit.point.vision and edit.tokens == "all"


def outcome_keys(request: str, donor: str, change: Change, measures: Sequence[Measure], how: Scope) -> list[str]:
    """One for each measure of a traced run. Only a patch depends on its donor, and on `how` it is made."""
    fields: object = None
    if isinstance(change, Patch):
        fields = change.point.fields | {"patch": change.tokens, "donor": donor} | how
    elif isinstance(change, Knockout):
        fields = {"knockout": [change.first, change.last], "tokens": change.tokens, "keys": change.keys}
    elif change is not None:
        fields = {"lens": change.layer}
    return [digest([request, fields, _measure_fields(measure)]) for measure in measures]


def _measure_fields(measure: Measure) -> dict[str, Any]:
    if isinstance(measure, Readout):
        return {"layer": measure.layer, "along": array_digest(measure.vector)}
    return {"texts": measure.texts, "given": measure.given, "as_odds": measure.as_odds}


def outcome_records(outcome: Outcome, measures: int) -> list[list[Any]]:
    return [[value, outcome.top_token, outcome.problem] for value in outcome.values or [None] * measures]


def read_outcome(records: Sequence[list[Any]]) -> Outcome:
    _, top_token, problem = records[0]
    return Outcome(() if problem else tuple(value for value, _, _ in records), top_token, problem)


def lens_map_key(request: str, words: Sequence[str]) -> str:
    return digest([request, list(words)])


def promoted_tokens_key(vector: Float[np.ndarray, " d_model"], count: int) -> str:
    return digest([array_digest(vector), count, "without under-trained tokens"])


def sample_record(sample: Sample) -> dict[str, Any]:
    return {
        "digests": sample.digests,
        "times": sample.times,
        "duration": sample.duration,
        "total": sample.total,
        "width": sample.width,
        "height": sample.height,
        "hdr": sample.hdr,
        "brightest": sample.brightest,
        "inside": sample.inside,
    }


def read_sample(record: dict[str, Any]) -> Sample:
    return Sample(
        digests=tuple(record["digests"]),
        times=tuple(record["times"]),
        duration=record["duration"],
        total=record["total"],
        width=record["width"],
        height=record["height"],
        hdr=record["hdr"],
        brightest=record.get("brightest", 255),
        inside=record.get("inside"),
    )


def completion_record(completion: Completion) -> list[Any]:
    record = [completion.text, completion.finish, completion.reasoning, completion.problem, completion.gate_score]
    return record if completion.gate_score is None else [*record, completion.covered, completion.gate_word]


def read_completion(record: list[Any]) -> Completion:
    """Earlier releases stored fewer of the fields."""
    names = ("text", "finish", "reasoning", "problem", "gate_score", "covered", "gate_word")
    return Completion(**dict(zip(names, record, strict=False)))


def response_record(response: Completion) -> list[Any]:
    return [response.text, response.opening_log_probs, None, response.finish == "length"]


def read_response(record: list[Any]) -> Completion:
    """The third field is not used. interp 0.2.0 did not say whether a text was cut off, so its `finish` is empty."""
    text, opening_log_probs, *rest = record
    finish = ("length" if rest[1] else "stop") if len(rest) > 1 else ""
    return Completion(text, finish, opening_log_probs=tuple(opening_log_probs))
