"""Writing a folder of pairs with its manifest."""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import mujoco
import pandas as pd

from interp.core.digests import digest, file_digest
from interp.core.errors import InterpError, require_at_least, require_choice
from interp.core.files import publish
from interp.core.progress import tracked
from interp.media.manifest import FORMAT_VERSION
from interp.media.video import write_lossless
from interp.physics.rendering import RENDERERS, open_renderer
from interp.physics.scene import FPS, Setup
from interp.physics.scenes import plinko, ramp
from interp.physics.twins import film, settled_draw

SCENES = (ramp.SCENE, plinko.SCENE)
# Raise this when a seed would give other clips, so that folders written before are not taken for current.
SCENES_VERSION = 1


def write_pairs(folder: Path, pairs: int, seed: int, size: int, renderer: str) -> Path:
    """Write the videos and `manifest.csv`, unless the folder already holds exactly these. Returns the manifest."""
    require_at_least("pairs", pairs, 1)
    require_at_least("seed", seed, 0)
    require_choice("renderer", renderer, RENDERERS)
    if not 32 <= size <= 2048:
        raise InterpError(f"size is {size}; it must be from 32 to 2048 pixels")
    manifest, receipt_path = folder / "manifest.csv", folder / "generation.json"
    settings = {"pairs": pairs, "seed": seed, "size": size, "renderer": renderer, "scenes": SCENES_VERSION}
    receipt = _read_receipt(receipt_path)
    if manifest.exists():
        if file_digest(manifest) != receipt.get("manifest"):
            raise InterpError(f"{manifest} was edited or is your own, and would be lost; choose another folder")
        if receipt["settings"] == settings and all((folder / video).is_file() for video in receipt["videos"]):
            return manifest
    rows: list[dict[str, str]] = []
    with open_renderer(renderer) as (drawn_with, draw):
        for scene, number in tracked(list(product(SCENES, range(pairs))), "Simulating pairs"):
            setup, trajectory = settled_draw(scene, seed, number)
            name = f"{scene.name}-{seed}-{number:04d}"
            # Named by content: an interrupted run resumes, and other settings never overwrite a video.
            content = digest([setup.xml, trajectory.positions.tolist(), size, drawn_with, SCENES_VERSION])[:8]
            control, void = (f"videos/{name}-{content}-{condition}.mp4" for condition in ("control", "void"))
            if not ((folder / control).is_file() and (folder / void).is_file()):
                twins = film(setup, trajectory, size, draw)
                write_lossless(folder / control, twins.control, FPS)
                write_lossless(folder / void, twins.void, FPS)
            shared = {"scene": name, "pair": name, "scene_type": scene.name, "manifest_version": FORMAT_VERSION}
            rows += [row | shared for row in _rows(scene.dataset, name, setup, trajectory.answer, control, void)]
    table = pd.DataFrame(rows).sort_values("dataset", key=_paper_order, kind="stable")
    publish(manifest, table.to_csv(index=False, lineterminator="\n"))
    receipt = {"settings": settings, "drawn_with": drawn_with, "mujoco": mujoco.__version__}
    receipt |= {"manifest": file_digest(manifest), "videos": sorted(set(table["video"]))}
    publish(receipt_path, json.dumps(receipt, indent=1))
    return manifest


def _rows(dataset: str, name: str, setup: Setup, answer: str, control: str, void: str) -> Iterator[dict[str, str]]:
    """The pair, and its ill-posed twin, whose void is the control's video with a question that it cannot answer."""
    for its_dataset, condition, video, question in (
        (dataset, "control", control, setup.question),
        (dataset, "void", void, setup.question),
        (f"{dataset}_ill_posed", "control", control, setup.question),
        (f"{dataset}_ill_posed", "void", control, setup.ill_posed_question),
    ):
        yield {
            "id": f"{its_dataset}/{name}/{condition}",
            "dataset": its_dataset,
            "condition": condition,
            "video": video,
            "question": question,
            "answer": answer if condition == "control" else "",
        }


def _paper_order(datasets: pd.Series) -> pd.Series:
    return 2 * datasets.str.endswith("_ill_posed") + datasets.str.startswith("chaotic")


def _read_receipt(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (FileNotFoundError, ValueError, TypeError):
        return {}
