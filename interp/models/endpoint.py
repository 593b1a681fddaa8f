"""A model behind an OpenAI-compatible endpoint. It answers; it cannot be hooked."""

import base64
import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from interp.core.classes import Classes
from interp.core.digests import digest
from interp.core.errors import InterpError
from interp.core.extras import import_extra
from interp.core.identity import ModelIdentity
from interp.core.model import Completion, Decoding, ModelInput, Prompt
from interp.core.steering import Projection

RETRIES, TIMEOUT_SECONDS = 5, 300.0
_DEFAULT_KEY = "OPENAI_API_KEY"


class EndpointModel:
    """`address` is a base URL, and may end in `#VARIABLE` to name the environment variable that holds its key."""

    sites = ()
    templates = ()
    template_version = "1"

    def __init__(self, name: str, address: str, frames: int, resolution: int | None, batch_size: int) -> None:
        url, _, self._key_variable = address.partition("#")
        if "@" in urlsplit(url).netloc or "?" in url:
            raise InterpError("an endpoint's address may hold no password or query; put the key in the environment")
        self._name, self._url, self.batch_size = name, url.rstrip("/"), batch_size
        weights = digest([name, self._url])
        self.identity = ModelIdentity(f"{name}@{self._url}", weights, 0, 0, "remote", frames, resolution)

    def __repr__(self) -> str:
        return f"EndpointModel({self.identity})"

    def read(
        self, inputs: Sequence[ModelInput], classes: Classes | None = None, projection: Projection | None = None
    ) -> dict[str, Float[np.ndarray, "input ..."]]:
        return {}

    def render(self, prompt: Prompt) -> str:
        if not prompt.times:
            return prompt.text
        return f"These are {len(prompt.times)} evenly spaced frames of one video, in order. {prompt.text}"

    @cached_property
    def _client(self) -> Any:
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
        """All at once. Replies under way when the run is interrupted are still delivered, since they are paid for."""
        client = self._client
        with ThreadPoolExecutor(len(inputs)) as pool:
            calls = [
                pool.submit(lambda row: deliver(row, self._call(client, inputs[row], decoding, seeds[row])), row)
                for row in range(len(inputs))
            ]
            for call in calls:
                call.result()

    def _call(self, client: Any, model_input: ModelInput, decoding: Decoding, seed: int) -> Completion:
        import openai

        frames = [] if model_input.frames is None else list(model_input.frames)
        content = [{"type": "image_url", "image_url": {"url": self._data_url(frame)}} for frame in frames]
        request: dict[str, Any] = {
            "model": self._name,
            "messages": [
                {"role": "user", "content": [*content, {"type": "text", "text": self.render(model_input.prompt)}]}
            ],
            "temperature": decoding.temperature,
            **({"seed": seed} if decoding.temperature else {}),
        }
        try:
            try:
                reply = client.chat.completions.create(**request, max_tokens=decoding.max_new_tokens)
            except openai.BadRequestError as error:
                if "max_completion_tokens" not in str(error):  # Servers disagree on this parameter's name.
                    raise
                reply = client.chat.completions.create(**request, max_completion_tokens=decoding.max_new_tokens)
        except (openai.OpenAIError, ValueError) as error:
            return Completion("", "failed", problem=self._without_key(f"{type(error).__name__}: {error}")[:300])
        choices = getattr(reply, "choices", None)
        if not choices or choices[0].message is None:
            return Completion("", "failed", problem="the reply held no message")
        message = choices[0].message
        text = message.content or message.refusal or ""
        reasoning = getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None) or ""
        finish = "length" if choices[0].finish_reason == "length" else "stop"
        return Completion(self._without_key(str(text)).strip(), finish, self._without_key(str(reasoning)))

    def _without_key(self, text: str) -> str:
        """Some servers quote the key back. One too short to be a secret would match ordinary words."""
        key = self._client.api_key
        return text.replace(key, "[key]") if len(key) >= 8 else text

    def _data_url(self, frame: UInt8[np.ndarray, "height width 3"]) -> str:
        image, content = Image.fromarray(np.ascontiguousarray(frame)), io.BytesIO()
        if side := self.identity.resolution:
            image.thumbnail((side, side), Image.Resampling.LANCZOS)
        image.save(content, "png")
        return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
