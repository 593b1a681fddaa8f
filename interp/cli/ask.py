"""`interp ask`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import interp
from interp.cli import options as o
from interp.core.options import MAX_NEW_TOKENS


def ask(
    media: Annotated[Path, Argument(help="A picture, a video or a folder of frames.")],
    question: Annotated[str, Argument(help="What the model is asked.")],
    model: Annotated[str | None, Option(help="A model id, a folder, or NAME@URL.  [default: the gate's]")] = None,
    gate: Annotated[
        str | None, Option(metavar="FILE", help="A saved gate.  [default: with no --model, photos, which is built in]")
    ] = None,
    max_new_tokens: Annotated[int, Option(min=1, help="The longest response.")] = MAX_NEW_TOKENS,
    device: o.Device = None,
) -> None:
    """Answer one question about one picture or video, or say "I don't know." where a gate stops it.

    Example: interp ask photo.jpg "What colour is the dog?"
    """
    from interp.methods.gate.guarding import PHOTOS, model_for, saved_gate

    clip = interp.Clip("asked", media, question=question)
    if model and not gate:
        loaded = interp.load(model, device=device, cache=False)
        print(interp.ask(loaded, interp.ClipSet(clip), max_new_tokens=max_new_tokens, cache=False)["response"][0])
        return
    fitted = saved_gate(gate or PHOTOS)
    reply = interp.guard(fitted, model_for(fitted, model, device))(clip.video, question, max_new_tokens=max_new_tokens)
    print(reply.response)
    if reply.abstained:
        at = f" at {reply.word!r}" if reply.word else ""
        print(
            f"The gate stopped it{at}, with a score of {reply.score:.1f} over {fitted.threshold:.1f}.", file=sys.stderr
        )
    elif not reply.covered:
        print("This is unlike what the gate was fitted on, so it was let through unchecked.", file=sys.stderr)
