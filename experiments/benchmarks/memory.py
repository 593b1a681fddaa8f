"""Peak memory of recording and probing as the number of clips grows tenfold."""

import resource
import tempfile
from pathlib import Path

import numpy as np

import interp
from interp.media.video import write_lossless

model = interp.load("HuggingFaceTB/SmolVLM2-256M-Video-Instruct", frames=1, resolution=64)
rng = np.random.default_rng(0)
for count in (16, 160):
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), ["video,question,condition,pair"]
        for number in range(count):
            write_lossless(folder / f"{number}.mp4", rng.integers(0, 256, (1, 64, 64, 3), np.uint8), 1)
            rows.append(f"{number}.mp4,What is this?,{('control', 'void')[number % 2]},{number // 2}")
        (folder / "manifest.csv").write_text("\n".join(rows))
        interp.probe(interp.record(model, interp.read_manifest(folder), cache=folder / "cache"))
        cached = sum(path.stat().st_size for path in folder.glob("cache/**/*.safetensors"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{count} clips: peak {peak / 1e3:.0f} MB, {cached / 1e6:.0f} MB cached")
