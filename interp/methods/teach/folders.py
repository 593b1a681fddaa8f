"""The folders that teaching hands over. Each says what it was trained on, and what was measured."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from interp.compute.inputs import uncached_input
from interp.compute.tables import Tables
from interp.core.clips import Clip
from interp.core.files import publish
from interp.core.model import GATED_RESPONSE
from interp.core.wordings import CONDITION_NAMES, ORDINARY
from interp.methods.teach import scores
from interp.models.generative.model import GenerativeModel
from interp.models.generative.snippets import plain_code
from interp.models.sources.peft_folders import CONFIG, LEARNT, RECORD, WEIGHTS, find_adapter
from interp.report.sections import in_words, with_interval

FORMAT_VERSION = 1


def share(row: pd.Series) -> str:
    return with_interval(row["value"], row["low"], row["high"], ".0%")


def side_by_side(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each method, and a column of shares with their intervals for each measure."""
    cells = table.assign(cell=[share(row) for _, row in table.iterrows()]).set_index(["method", "measure"])["cell"]
    return cells.unstack().loc[table["method"].unique(), table["measure"].unique()].fillna("–").reset_index()


def outcome(settings: Mapping[str, Any], tables: Tables) -> str:
    """Say in a few sentences whether teaching worked."""
    taught = tables["teach_scores"].query("method == @scores.TAUGHT")
    abstaining = taught[taught["measure"].isin(CONDITION_NAMES.values())]
    shares = in_words(f"{share(row)} of {row['measure']}" for _, row in abstaining.iterrows())
    said = f"On new scenes{' in new wordings' * settings['new_wordings']}, the model abstains on {shares}."
    rate, found = settings["false_abstention"], taught.set_index("measure")["value"]
    limits = {CONDITION_NAMES["control"]: rate, CONDITION_NAMES[ORDINARY]: rate / 2}
    if over := [f"{100 * most:.3g}% of {name}" for name, most in limits.items() if found.get(name, 0) > most]:
        said += f" That is more than the {in_words(over)} that it was set for."
    if settings["verdict"] == LEARNT:
        return said
    cause = "the adapter has learnt the wording, and not the picture"
    advice = "add scenes, or use a larger model or resolution"
    if settings["verdict"] == scores.WEAK:
        cause = "the adapter does not clearly make the model abstain where it should"
    elif settings["verdict"] == scores.OVERCAUTIOUS:
        cause, advice = "the adapter stops too much that can be answered", "add scenes, wordings and ordinary questions"
    elif by_words := scores.j_by_words(tables["teach_gains"]):
        cause += f". By their words alone, voids get {100 * by_words:.0f} points more abstentions than controls"
        advice = "ask each question both as a control and as a void, as interp cross does"
    else:
        voids, controls = scores.as_trained(tables["teach_calibration"])[["voids", "controls"]]
        cause += f". Before calibration it abstains on {voids:.0%} of voids and {controls:.0%} of controls"
    return f"Teaching failed: {cause}. {said} The verdict is {settings['verdict']!r}. To mend that, {advice}."


@dataclass(frozen=True)
class AdapterFolder:
    """The adapter that is `trained` in the cache, for the `plain` model."""

    trained: Path
    plain: GenerativeModel
    settings: Mapping[str, Any]
    tables: Tables

    def save(self, path: str | Path) -> None:
        for name in (CONFIG, WEIGHTS):
            publish(Path(path) / name, (self.trained / name).read_bytes())
        self.describe(Path(path), merged=False)

    def describe(self, folder: Path, merged: bool) -> None:
        measured = {
            name: json.loads(self.tables[f"teach_{name}"].to_json(orient="records")) for name in ("scores", "gains")
        }
        record = {"format": FORMAT_VERSION, "verdict": self.settings["verdict"], "model": self.plain.identity.as_json()}
        publish(folder / RECORD, json.dumps(record | {"settings": self.settings} | measured, indent=2) + "\n")
        publish(folder / "README.md", self._card(merged))

    def _card(self, merged: bool) -> str:
        identity, settings = self.plain.identity, self.settings
        table = side_by_side(self.tables["teach_scores"])
        rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()]
        held = [
            f"- {part.capitalize()}: {len(own['scenes'])} scenes, with "
            f"{in_words(f'{own[name]} {name}' for name in CONDITION_NAMES.values() if name in own)}."
            for part, own in settings["clips"].items()
        ]
        paragraphs = [
            f"---\nbase_model: {json.dumps(identity.name)}\nlibrary_name: {'transformers' if merged else 'peft'}\n---",
            f"# {'A model' if merged else 'An adapter'} that was taught to abstain",
            f"**{outcome(settings, self.tables)}**",
            "## What it was trained on",
            f"It is a LoRA of rank {settings['rank'] + 1} on blocks {settings['first_block']} to {identity.layers - 2}"
            f'{", merged into the weights" * merged}. It was taught to say "{GATED_RESPONSE}" to voids: questions '
            "that their pictures do not settle. Every other reply was held to the plain model's own. Its last rank is "
            f"a readout, set for {100 * settings['false_abstention']:.3g}% of the calibration's controls, "
            "which can be answered.",
            "\n".join(held),
            "## What was measured",
            f"These are the shares of abstentions in the test, with 95% intervals over scenes. Replies were greedy, in "
            f"{identity.dtype}, of at most {settings['max_new_tokens']} tokens. Other pictures, prompts and decoding "
            f"were not tested. `{RECORD}` has every setting and scene.",
            "\n".join(f"| {' | '.join(row)} |" for row in rows),
            *self._usage(merged),
        ]
        return "\n\n".join(paragraphs) + "\n"

    def _usage(self, merged: bool) -> list[str]:
        model, identity, regime = self.plain, self.plain.identity, self.settings["regime"]
        question = "What colour is the dog?"
        clip = Clip("photo", np.zeros((1, 8, 8, 3), np.uint8) if identity.frames else None, question=question)
        prompt = uncached_input(model, clip, regime).prompt
        loading = find_adapter(self.trained).loading
        base = repr(loading["model"]) + (f", revision={loading['revision']!r}" if loading["revision"] else "")
        tokens = self.settings["max_new_tokens"]
        code = plain_code(model._adapter, prompt, identity.dtype, tokens, None if merged else base)
        notes = [f"Run this in this folder, with transformers{'' if merged else ' and peft'} installed."]
        if identity.frames:
            notes.append(
                f"A video was shown as {'at most ' * bool(identity.fps)}{identity.frames} evenly spaced frames."
            )
        return ["## Use it", " ".join(notes), f"```python\n{code}\n```"]


@dataclass(frozen=True)
class MergedFolder:
    """A plain checkpoint with an adapter merged in."""

    adapter: AdapterFolder

    def save(self, path: str | Path) -> None:
        from interp.models.training.student import save_merged

        save_merged(self.adapter.plain.with_adapter(self.adapter.trained)._runtime, Path(path))
        self.adapter.describe(Path(path), merged=True)
