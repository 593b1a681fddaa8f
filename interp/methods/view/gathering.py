"""Gathering what the page shows, within its size."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from interp.compute.inputs import given_frames
from interp.compute.kept_frames import kept_sample
from interp.compute.record import record
from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.model import Model
from interp.methods.abstention.panel import Panel
from interp.methods.tracing.attention import attending_layers
from interp.methods.trove.audit import Audit
from interp.methods.view import listing
from interp.methods.view.insides import insides, lens_words
from interp.methods.view.options import ViewOptions
from interp.methods.view.packing import Pictures
from interp.methods.view.probes import Probes, can_probe, cross_fitted
from interp.models.generative.layout import seen_shares
from interp.models.generative.model import GenerativeModel

MOST_BYTES = 19_500_000
MOST_BIASES, MOST_HARMED = 8, 6
_FIGURES = "label mistaken_for significant accuracy_with accuracy_without n_with n_without n_wrong sbs q_value".split()


class Page:
    """`index` is read when the page opens, and one of the `parts` when its clip is chosen."""

    def __init__(self, model: Model) -> None:
        self.notes: list[str] = []
        self._pictures = Pictures()
        self._index: dict[str, Any] = {"model": model.identity.label, "clips": [], "audit": None}
        self._parts: list[dict[str, Any]] = []

    def add_audit(self, audit: Audit) -> None:
        cards = bias_cards(audit, self._pictures)
        self._index["audit"] = {"model": audit.model.label, "summary": audit.summary, "biases": cards}
        if len(audit.biases) > MOST_BIASES:
            self.notes.append(f"{MOST_BIASES} of the audit's {len(audit.biases)} biases and leads are shown.")

    def add_clips(
        self,
        model: GenerativeModel,
        clips: ClipSet,
        options: ViewOptions,
        regime: str,
        panel: Panel,
        scores: Mapping[str, pd.DataFrame],
        cache: Cache,
    ) -> pd.DataFrame:
        """Add the first clips and their twins until the page is full, and give the table of them all."""
        bare = model.with_(model.edits, None)
        replies = listing.judged(listing.replies(model, clips, regime, options.max_new_tokens, cache), clips, panel)
        table = listing.ranked(model, clips, replies, regime, cache).set_index("id", drop=False)
        probes = (
            cross_fitted(record(bare, clips, regime=regime, cache=cache), options.seed) if can_probe(clips) else None
        )
        self._index |= {"layers": model.identity.layers, "attending": attending_layers(bare, None, "last", cache)}
        self._index |= {"inspected": listing.own_name(model), "threshold": model.gate and model.gate.threshold}
        self._index["probes"] = probes and {
            "bands": probes.bands,
            "aurocs": probes.aurocs,
            "scenes": table["scene"].nunique(),
        }

        groups = listing.with_twins(table, options.shown)
        words = {name: options.words or lens_words(table.loc[own]) for own in groups for name in own}
        by_id = {clip.id: clip for clip in clips}
        chosen = ClipSet(by_id[name] for own in groups for name in own)
        parts = insides(bare, chosen, dict(table[["id", "response"]].values), words, probes, scores, regime, cache)
        size = 0
        for group, own in enumerate(groups):
            its_parts, kept = [next(parts) for _ in own], len(self._pictures.urls)
            entries = [
                self._entry(bare, by_id[name], probes, scores)
                | table.loc[[name]].to_dict("records")[0]
                | {
                    "group": group,
                    "replies": replies.query("id == @name")[["model", "response", "verdict", "flag"]].values,
                }
                for name in own
            ]
            size += len(_as_json([its_parts, entries]))
            if group and size + sum(map(len, self._pictures.urls)) > MOST_BYTES:
                del self._pictures.urls[kept:]
                self.notes.append("The page is full at 20 MB. Fewer frames would leave room for more clips.")
                break
            self._parts += its_parts
            self._index["clips"] += entries

        shown = table["id"].isin([entry["id"] for entry in self._index["clips"]])
        if not shown.all():
            left = f"{(~shown).sum()} others, with {table['mistake'][~shown].sum()} mistakes, are left out"
            self.notes.append(f"{shown.sum()} clips are shown: the surest mistakes first, and their twins. {left}.")
        if probes is None:
            self.notes.append("There is no probe, since that needs controls and voids in four scenes or more.")
        return table.assign(shown=shown).reset_index(drop=True)

    def _entry(
        self, model: GenerativeModel, clip: Clip, probes: Probes | None, scores: Mapping[str, pd.DataFrame]
    ) -> dict[str, Any]:
        frames = given_frames(model, clip)
        peaks = {name: own["score"][own["id"] == clip.id].max() for name, own in scores.items()}
        return {
            "frames": [] if frames is None else self._pictures.numbers(frames.pixels),
            "seen": frames and seen_shares(frames.pixels.shape[1], frames.pixels.shape[2], model.crops_centre),
            "curve": probes and probes.scores[clip.id],
            "peaks": peaks,
        }

    def html(self) -> str:
        loader = PackageLoader("interp.methods.view", "page")
        template = Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template("view.html")
        index = self._index | {"mistakes": listing.MISTAKES, "notes": self.notes, "pictures": self._pictures.urls}
        return template.render(index=_as_json(index), parts=list(map(_as_json, self._parts)))


def _as_json(value: object) -> str:
    """JSON that can stand in a script element. pandas writes arrays as lists, and NaN as null."""
    return pd.Series([value]).to_json(orient="records", double_precision=15)[1:-1].replace("<", "\\u003c")


def bias_cards(audit: Audit, pictures: Pictures) -> list[dict[str, Any]]:
    """Significant biases come before leads. A harmed clip is of the bias's class, touches its cluster, and is wrong."""
    if audit._clips is None:
        raise InterpError("this audit was made from arrays, which hold no frames to show")
    cards = []
    for _, bias in audit.biases.sort_values("significant", ascending=False, kind="stable")[:MOST_BIASES].iterrows():
        places = audit.clusters[audit.clusters["cluster"] == bias["cluster"]].groupby("sequence")["position"].agg(list)
        harmed = audit.sequences.loc[places.index].query("label == @bias.label and not correct")
        shown = []
        for number, prediction in harmed["prediction"][:MOST_HARMED].items():
            clip = audit._clips[int(str(number))]
            assert clip.video is not None
            frames = pictures.numbers(kept_sample(clip.video, audit.model.frames).pixels)
            about = {"id": clip.id, "question": clip.question, "prediction": prediction}
            shown.append(about | {"frames": frames, "marked": places[number]})
        typical = pictures.numbers(audit.typical_frames(int(bias["cluster"])))
        cards.append({name: bias[name] for name in _FIGURES} | {"typical": typical, "harmed": shown})
    return cards
