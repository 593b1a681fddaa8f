"""`interp ask`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import interp
from interp.cli import options as o
from interp.core.errors import InterpError
from interp.core.options import MAX_NEW_TOKENS


def ask(
    media: Annotated[Path, Argument(help="A picture, a video or a folder of frames.")],
    question: Annotated[str, Argument(help="What the model is asked.")],
    model: Annotated[
        str | None, Option(help="A model id, a folder, or NAME@URL.  [default: the gate's or the adapter's]")
    ] = None,
    gate: Annotated[
        str | None,
        Option(metavar="FILE", help="A saved gate.  [default: with no --model or --adapter, the built-in photos]"),
    ] = None,
    adapter: o.Adapter = None,
    max_new_tokens: Annotated[int, Option(min=1, help="The longest response.")] = MAX_NEW_TOKENS,
    device: o.Device = None,
) -> None:
    """Answer one question about one picture or video, or say "I don't know." under a gate or an adapter.

    Example: interp ask photo.jpg "What colour is the dog?"
    """
    from interp.methods.gate.guarding import PHOTOS, model_for, saved_gate
    from interp.models.sources.peft_folders import find_adapter

    clip = interp.Clip("asked", media, question=question)
    loading: dict[str, Any] = {"model": model}
    regime = "standard"
    if adapter:
        found = find_adapter(adapter)
        loading = found.loading | {"adapter": adapter}
        if model not in (None, loading["model"]):
            loading |= {"model": model, "revision": None}
        regime = found.record.get("settings", {}).get("regime", regime)
        if not loading["model"]:
            raise InterpError(f"the adapter {adapter} does not name its model; add --model")
    if loading["model"] and not gate:
        loaded = interp.load(**loading, device=device, cache=False)
        asked = interp.ask(loaded, interp.ClipSet(clip), regimes=[regime], max_new_tokens=max_new_tokens, cache=False)
        print(asked["response"][0])
        return
    fitted = saved_gate(gate or PHOTOS)
    guard = interp.guard(fitted, model_for(fitted, loading["model"], device, adapter))
    reply = guard(clip.video, question, max_new_tokens=max_new_tokens)
    print(reply.response)
    if reply.abstained:
        at = f" at {reply.word!r}" if reply.word else ""
        print(
            f"The gate stopped it{at}, with a score of {reply.score:.1f} over {fitted.threshold:.1f}.", file=sys.stderr
        )
    elif not reply.covered:
        print("This is unlike what the gate was fitted on, so it was let through unchecked.", file=sys.stderr)
