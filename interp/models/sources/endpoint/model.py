"""A model behind an OpenAI-compatible endpoint. It can be asked, but it cannot be hooked."""

import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from interp.core.digests import digest
from interp.core.errors import InterpError, require_at_least
from interp.core.extras import import_extra
from interp.core.identity import ModelIdentity
from interp.core.model import OWN_TEMPERATURE, Completion, Decoding, Generates, ModelInput, Prompt
from interp.core.reasoning import OFF, ON
from interp.models.sources.endpoint.images import data_url, image_format
from interp.models.sources.endpoint.responses import as_asked, read_completion

if TYPE_CHECKING:
    from openai import APIStatusError, OpenAI

RETRIES = 5
TIMEOUT_SECONDS = 300.0
# Part of every key. Raise it when other images would be sent for the same frames, or a response would be read
# otherwise. Version 1 stored failures as finished responses, and 2 left the server its own cut-offs and penalties.
INPUT_VERSION = 3
_DEFAULT_KEY = "OPENAI_API_KEY"
_LONGEST_PROBLEM = 400
_BAD_REQUESTS = (400, 413, 422)
_EFFORTS = {OFF: "none", ON: "medium"}
# The values that leave a model's probabilities as they are. A server fills in the model's own for any that is not sent.
_NO_PENALTIES = {"frequency_penalty": 0, "presence_penalty": 0, "repetition_penalty": 1}
_NO_CUT_OFFS = {"top_p": 1, "top_k": -1, "min_p": 0}
_EXTENSIONS = frozenset({"repetition_penalty", "top_k", "min_p"})  # OpenAI's own API has none of these.
_TRANSFORMERS_SERVE = "unexpected fields in the request"


class EndpointModel(Generates):
    """A model that is asked over HTTP.

    `address` is a base URL, and may end in `#VARIABLE` to name the environment variable that holds its key.
    """

    def __init__(
        self,
        name: str,
        address: str,
        frames: int,
        resolution: int | None,
        batch_size: int,
        *,
        fps: float | None,
        system_prompt: bool,
        reasoning: str | None,
    ) -> None:
        url, _, self._key_variable = address.partition("#")
        _require_plain_address(url)
        if resolution is not None:
            require_at_least("resolution", resolution, 1)
        self._name = name
        self._url = url.rstrip("/")
        self.batch_size = batch_size
        self._rejected: dict[Decoding, frozenset[str]] = {}
        self._identity = ModelIdentity(
            name=f"{name}@{self._url}",
            weights=digest([name, self._url]),
            layers=0,
            d_model=0,
            dtype="remote",
            frames=frames,
            resolution=resolution,
            input_version=INPUT_VERSION,
            fps=fps,
            system_prompt=system_prompt,
            reasoning=reasoning,
        )

    @property
    def identity(self) -> ModelIdentity:
        return self._identity

    @property
    def template_version(self) -> str:
        return "1"

    def render(self, prompt: Prompt) -> str:
        if prompt.raw:
            raise InterpError(
                f"the regime is raw, and {self.identity.name} is an endpoint, whose server applies a chat template; "
                "use the regime '{question}', or a local model"
            )
        return json.dumps([prompt.system, _user_text(prompt)]) if prompt.system else _user_text(prompt)

    @cached_property
    def _client(self) -> "OpenAI":
        openai = import_extra("openai", "openai", "endpoints")
        key = os.environ.get(self._key_variable or _DEFAULT_KEY, "").strip()
        if self._key_variable and not key:
            raise InterpError(f"the variable named after # is not set; export the key of {self._url} under that name")
        # The client backs off between tries, and waits for as long as a Retry-After header asks.
        return openai.OpenAI(base_url=self._url, api_key=key or "none", max_retries=RETRIES, timeout=TIMEOUT_SECONDS)

    def complete(
        self,
        inputs: Sequence[ModelInput],
        decoding: Decoding,
        seeds: Sequence[int],
        deliver: Callable[[int, Completion], None],
    ) -> None:
        """Send all requests at once. Those under way at an interruption are paid for, so they are still delivered."""
        client = self._client

        def ask(row: int) -> None:
            deliver(row, self._call(client, inputs[row], decoding, seeds[row]))

        with ThreadPoolExecutor(len(inputs)) as pool:
            calls = [pool.submit(ask, row) for row in range(len(inputs))]
            for call in calls:
                call.result()

    def _call(self, client: "OpenAI", model_input: ModelInput, decoding: Decoding, seed: int) -> Completion:
        import openai

        content, notes = self._content(model_input)
        messages: list[dict[str, Any]] = [{"role": "user", "content": content}]
        if system := model_input.prompt.system:
            messages.insert(0, {"role": "system", "content": system})
        try:
            body, rejected = self._post(client, messages, decoding, seed)
        except openai.APIStatusError as error:
            completion = _refused_request(error, decoding)
        except (openai.OpenAIError, ValueError) as error:
            completion = Completion("", "failed", problem=f"{type(error).__name__}: {error}")
        else:
            completion = read_completion(body)
            if not completion.problem:
                completion = as_asked(completion, body, self.identity.reasoning, decoding.json_keys)
                problems = [completion.problem, *_notes_on(rejected, decoding), *notes]
                completion = replace(completion, problem="; ".join(filter(None, problems)))
        return Completion(
            self._without_key(completion.text),
            completion.finish,
            self._without_key(completion.reasoning),
            self._without_key(completion.problem)[:_LONGEST_PROBLEM],
        )

    def _content(self, model_input: ModelInput) -> tuple[list[dict[str, Any]], list[str]]:
        """Make the parts of the message, and a note if its frames lost detail that the user did not give up."""
        text = {"type": "text", "text": _user_text(model_input.prompt)}
        frames = model_input.frames
        if frames is None:
            return [text], []
        sent = image_format(frames, self.identity.resolution)
        images = [{"type": "image_url", "image_url": {"url": data_url(frame, sent)}} for frame in frames]
        shrunk = not self.identity.resolution and (sent.height, sent.width) != frames.shape[1:3]
        notes = []
        if shrunk or sent.kind == "jpeg":
            notes.append(
                f"large frames were sent as {sent.kind.upper()} images of at most {max(sent.width, sent.height)} "
                "pixels a side, to fit a request; set the resolution to choose their size"
            )
        return [*images, text], notes

    def _post(
        self, client: "OpenAI", messages: list[dict[str, Any]], decoding: Decoding, seed: int
    ) -> tuple[bytes, frozenset[str]]:
        """Send one request. Return the body, and the parameters that had to go because the server rejects them."""
        import openai

        request: dict[str, Any] = {"model": self._name, "messages": messages}
        if reasoning := self.identity.reasoning:
            request["reasoning_effort"] = _EFFORTS.get(reasoning, reasoning)
        if decoding.json_keys:
            schema = {"name": "response", "strict": True, "schema": decoding.json_schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        rejected = self._rejected.get(decoding, frozenset())
        while True:
            parameters = _parameters(decoding, seed, rejected)
            try:
                response = client.chat.completions.with_raw_response.create(**request, extra_body=parameters)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                text = error.response.text.lower()
                names = _dispensable_parameters(text, parameters)
                # Until a request has worked, an error that names no parameter may be about any.
                if not names and decoding not in self._rejected and "content_filter" not in text:
                    names = _extensions_first(_neutral(parameters))
                if not names:
                    raise
                rejected |= names | ({_TRANSFORMERS_SERVE} if _TRANSFORMERS_SERVE in text else set())
            else:
                # Only a success shows that the error was about the parameter, and did not merely quote it.
                self._rejected[decoding] = rejected
                return response.content, rejected

    def _without_key(self, text: str) -> str:
        """Hide the key, which some servers quote back. One too short to be a secret would match ordinary words."""
        key = self._client.api_key
        return text.replace(key, "[key]") if len(key) >= 8 else text


def _user_text(prompt: Prompt) -> str:
    if not prompt.times:
        return prompt.text
    return f"These are {len(prompt.times)} evenly spaced frames of one video, in order. {prompt.text}"


def _require_plain_address(url: str) -> None:
    try:
        parts = urlsplit(url)
        if "@" not in parts.netloc and "?" not in url and parts.hostname and parts.port != 0:
            return
    except ValueError:  # Its text is left out, since it could quote a password.
        pass
    raise InterpError(
        "an endpoint's address must look like http://HOST:PORT/v1, and may hold no password or query; put the key in "
        "the environment"
    )


def _parameters(decoding: Decoding, seed: int, rejected: frozenset[str]) -> dict[str, Any]:
    # `max_tokens` is tried first: a server that does not know its newer name ignores that, and sets no limit.
    length = "max_completion_tokens" if "max_tokens" in rejected else "max_tokens"
    parameters: dict[str, Any] = {length: decoding.max_new_tokens, "temperature": decoding.temperature, **_NO_PENALTIES}
    if decoding.temperature:
        parameters |= _NO_CUT_OFFS | {"top_p": decoding.top_p, "seed": seed}
        if _TRANSFORMERS_SERVE in rejected:  # It takes these only so, and samples only if the model's own file says to.
            parameters["generation_config"] = json.dumps({"do_sample": True, "top_k": 0, "min_p": 0.0})
    return {name: value for name, value in parameters.items() if name not in rejected}


def _neutral(parameters: dict[str, Any]) -> set[str]:
    return {name for name, value in (_NO_PENALTIES | _NO_CUT_OFFS).items() if parameters.get(name) == value}


def _extensions_first(names: set[str]) -> set[str]:
    """An error may quote the whole request, and the standard parameters are seldom its cause."""
    return names & _EXTENSIONS or names


def _dispensable_parameters(error: str, parameters: dict[str, Any]) -> set[str]:
    """Find parameters that the error names, and that the request can do without.

    Greedy decoding is the default and 1 is the API's own temperature. Any other was chosen, and is never given up.
    """
    if "max_tokens" in parameters and "max_completion_tokens" in error:
        return {"max_tokens"}
    if named := {name for name in _neutral(parameters) if name in error}:
        return _extensions_first(named)
    if parameters.get("temperature") in (0, 1) and "temperature" in error:
        return {"temperature"}
    return {"seed"} if "seed" in parameters and "seed" in error else set()


def _notes_on(rejected: frozenset[str], decoding: Decoding) -> list[str]:
    notes = []
    if "temperature" in rejected:
        asked = f"{decoding.temperature:g}"
        notes.append(f"it rejects temperature {asked}, so {OWN_TEMPERATURE}")
    if "seed" in rejected:
        notes.append("it rejects a seed, so its samples cannot be drawn again")
    return notes


def _refused_request(error: "APIStatusError", decoding: Decoding) -> Completion:
    problem = f"{type(error).__name__} ({error.status_code}): {error.body}"
    if error.status_code not in _BAD_REQUESTS:
        return Completion("", "failed", problem=problem)
    if error.status_code == 413:
        problem = f"the request is too large, so lower the resolution or the number of frames. {problem}"
    elif decoding.temperature and "temperature" in problem.lower():
        problem = f"it seems to reject temperature {decoding.temperature:g}, so try 1, or leave it out. {problem}"
    return Completion("", "unanswered", problem=problem)
