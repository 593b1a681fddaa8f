"""The size of a page of 50 real clips of 8 frames, and how fast it opens. See `photo_gate_elsewhere.py`.

Two clips are run, and each is listed 25 times. A page holds each clip's numbers apart, so only the frames are shared.
Those of the other 48 are made up for by shifting the first two's sideways.
"""

import json
import re
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from playwright.sync_api import sync_playwright

import interp
from interp.methods.view.packing import Pictures
from photo_gate_elsewhere import videos
from photo_teaching import loaded

COPIES = 25


def main(camvid: Path, propainter: Path) -> None:
    clips = videos(camvid, propainter)
    two = list({clip.video: clip for clip in clips.where(condition="control")}.values())[:2]
    copies = [replace(clip, id=f"{clip.id} {at}", pair="") for at in range(COPIES) for clip in two]
    page = interp.view(loaded(), copies, words=["red", "blue", "car"], max_new_tokens=16)
    more = Pictures()
    for clip in two:
        frames = clip.video.sample(8).pixels
        for shift in range(1, COPIES):
            more.numbers(np.roll(frames, shift, axis=2))
    html = re.sub(r'"pictures":\[', lambda found: f'"others":{json.dumps(more.urls)},{found[0]}', page.html, count=1)
    print(page, page.notes, f"with every clip's own frames: {len(html) / 1e6:.1f} MB")

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        (path := Path(folder, "view.html")).write_text(html, encoding="utf-8")
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        for _ in range(3):
            tab, start = browser.new_page(), time.perf_counter()
            tab.goto(path.as_uri())
            tab.wait_for_selector("body[data-drawn]")
            print(f"drawn after {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    typer.run(main)
