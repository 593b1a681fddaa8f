"""Choosing how to draw: OpenGL where a context can be had, ray casting where none can."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
from jaxtyping import Float, UInt8

from interp.core.errors import InterpError, require_choice
from interp.physics.raycast import cast

RENDERERS = ("auto", "opengl", "raycast")
Draw = Callable[[str, Float[np.ndarray, "frame coordinate"], int, int | None], UInt8[np.ndarray, "frame size size 3"]]

_BACKENDS = {"linux": ("egl", "osmesa", "glfw"), "darwin": ("cgl", "glfw")}.get(sys.platform, ("glfw",))
_TEST_SCENE = '<mujoco><worldbody><camera pos="0 0 2"/><geom size="1" rgba="1 0 0 1"/></worldbody></mujoco>'


@contextmanager
def open_renderer(renderer: str) -> Iterator[tuple[str, Draw]]:
    """Yield the renderer's name, and a function from (MJCF, positions, size, wall group) to frames."""
    require_choice("renderer", renderer, RENDERERS)
    for backend in _BACKENDS if renderer != "raycast" else ():
        with _opengl_process(backend) as process:
            draw = partial(_ask, process)
            try:
                red, green, _ = draw(_TEST_SCENE, np.empty((1, 0)), 16, None)[0, 8, 8]
            except InterpError:
                continue
            if red > green:
                yield "opengl", draw
                return
    if renderer == "opengl":
        raise InterpError(f"no OpenGL context can be had (tried {', '.join(_BACKENDS)}); use the renderer 'raycast'")
    yield "raycast", cast


@contextmanager
def _opengl_process(backend: str) -> Iterator[subprocess.Popen[bytes]]:
    environment = {name: value for name, value in os.environ.items() if name != "PYOPENGL_PLATFORM"}
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "interp.physics.opengl", backend],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment | {"MUJOCO_GL": backend},
    )
    try:
        yield process
    finally:
        process.kill()
        with suppress(BrokenPipeError):
            process.communicate()


def _ask(
    process: subprocess.Popen[bytes],
    xml: str,
    positions: Float[np.ndarray, "frame coordinate"],
    size: int,
    wall: int | None,
) -> UInt8[np.ndarray, "frame size size 3"]:
    assert process.stdin is not None and process.stdout is not None
    request = {"xml": xml, "positions": positions.tolist(), "size": size, "wall": wall}
    with suppress(BrokenPipeError):
        process.stdin.write(json.dumps(request).encode() + b"\n")
        process.stdin.flush()
    expected = len(positions) * size * size * 3
    pixels = process.stdout.read(expected)
    if len(pixels) < expected:
        raise InterpError("the OpenGL driver stopped while drawing; use the renderer 'raycast'")
    return np.frombuffer(pixels, np.uint8).reshape(-1, size, size, 3)
