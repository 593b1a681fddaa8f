"""The first adapter of `photo_teaching.py`, with no more training, on other pictures, another prompt and in plain code.

CAMVID and PROPAINTER are as in `photo_gate_elsewhere.py`.
"""

import re
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from PIL import Image

import interp
from interp.core.draws import at_most_scenes
from interp.core.wordings import conditions_of, without_ordinary
from interp.methods.teach.folders import side_by_side
from interp.methods.teach.options import TeachOptions
from interp.methods.teach.planning import checked_plan
from interp.methods.teach.scores import rates, with_absences_as_answers
from photo_gate_elsewhere import street_scenes, videos
from photo_teaching import OPTIONS, SEEDS, loaded, unmasked

TOKENS = OPTIONS["max_new_tokens"]


def judged(clips: interp.ClipSet, responses: list[str], plain: list[str]) -> pd.DataFrame:
    table = clips.table.assign(response=responses, answer="?")
    verdicts = interp.judge(table).assign(answer="", condition=conditions_of(clips))
    return with_absences_as_answers(verdicts).assign(changed=table["response"] != plain)


def compared(clips: interp.ClipSet, adapter: Path, regime: str = "standard", **loading: int) -> pd.DataFrame:
    plain, taught = (
        interp.ask(loaded(adapter=each, **loading), clips, regimes=regime, max_new_tokens=TOKENS)["response"].tolist()
        for each in (None, adapter)
    )
    both = {"plain": plain, "taught": taught}
    return pd.concat(judged(clips, own, plain).assign(method=name) for name, own in both.items())


def in_plain_transformers(clips: interp.ClipSet, adapter: Path) -> pd.DataFrame:
    """Run the code of the adapter's README, and then give each photo as an image, as a chat server would."""
    code = re.search(r"```python\n(.*?)```", (adapter / "README.md").read_text(), re.DOTALL)[1]
    loading, asking = code.split("\nphoto =")
    names: dict = {}
    with chdir(adapter):
        exec(loading.replace("'.'", repr(str(Path.cwd()))), names)
    model, processor = names["model"], names["processor"]
    responses: dict[str, list[str]] = {"the README's code": [], "as an image": []}
    for clip in clips:
        own = asking.replace("'photo.jpg'", repr(str(clip.video.path))).replace(
            "'What colour is the dog?'", repr(clip.question)
        )
        with redirect_stdout(StringIO()) as printed:
            exec(f"photo ={own}", names)
        responses["the README's code"].append(printed.getvalue().strip())
        content = [{"type": "image"}, {"type": "text", "text": f"{clip.question} Answer in a few words."}]
        text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        photo = Image.open(clip.video.path).convert("RGB")
        inputs = processor(text=text, images=[photo], do_image_splitting=False, return_tensors="pt")
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=TOKENS)[0, inputs["input_ids"].shape[1] :]
        responses["as an image"].append(processor.decode(tokens, skip_special_tokens=True).strip())
    reported = interp.ask(loaded(adapter=adapter), clips, max_new_tokens=TOKENS)["response"].tolist()
    for name, own in responses.items():
        print(f"{name}: {np.equal(own, reported).sum()} of {len(own)} responses are those that interp gave")
    return pd.concat(judged(clips, own, reported).assign(method=name) for name, own in responses.items())


def main(
    manifest: Path, camvid: Path, propainter: Path, out: Path = Path("results/teaching"), only: list[str] | None = None
) -> None:
    adapter, camvid = (out / f"seed-{SEEDS[0]}" / "adapter").absolute(), camvid.absolute()
    plan = checked_plan(loaded(), unmasked(manifest), TeachOptions(seed=SEEDS[0]))
    tested = {name: sorted(set(plan.test.column(name))) for name in ("scene", "wording")}
    twins = without_ordinary(plan.test)
    shuffled = twins[np.random.default_rng(0).permutation(len(twins))]
    one_a_photo = interp.ClipSet(list({clip.video: clip for clip in shuffled}.values())[:24])
    runs = {
        "masked objects": lambda: compared(interp.read_manifest(manifest).where(kind="hidden", **tested), adapter),
        "street scenes": lambda: compared(street_scenes(camvid, out / "camvid"), adapter),
        "real video": lambda: compared(videos(camvid, propainter), adapter),
        "no instruction": lambda: compared(at_most_scenes(plan.test, 12, plan.seed), adapter, "{question}"),
        "plain transformers": lambda: in_plain_transformers(one_a_photo, adapter),
    }
    for name in ("hidden_object", "absent_object"):
        runs[name] = lambda name=name: compared(
            interp.generate_pairs(8, preset="crossed", seed=SEEDS[0]).where(dataset=name), adapter, frames=2
        )
    for name in only or runs:
        replies = runs[name]().reset_index(drop=True)
        replies.to_csv(out / f"{name.replace(' ', '_')}.csv", index=False)
        counts = replies[replies["method"] == replies["method"][0]]["condition"].value_counts().to_dict()
        print(name, replies["scene"].nunique(), "scenes", counts)
        print(side_by_side(rates(replies, ["method"])).to_string(), flush=True)


if __name__ == "__main__":
    typer.run(main)
