"""`interp.view`, and the study behind `interp view`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from interp.compute.kinds import require_generative
from interp.compute.record import record
from interp.compute.workload import EDIT, Workload
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.draws import at_most_scenes_a_dataset
from interp.core.errors import InterpError
from interp.core.files import Cache, publish
from interp.core.model import Model
from interp.methods.abstention.panel import Panel, load_panel
from interp.methods.trove import study as trove
from interp.methods.trove.audit import Audit
from interp.methods.trove.auditing import find_static_biases
from interp.methods.trove.options import AuditOptions
from interp.methods.view import STUDY, listing
from interp.methods.view.gathering import Page
from interp.methods.view.insides import require_scores
from interp.methods.view.options import ViewOptions
from interp.methods.view.probes import can_probe
from interp.models.generative.model import GenerativeModel
from interp.report.findings import Findings
from interp.report.sections import Section


@dataclass(frozen=True, eq=False)
class View:
    """What `interp.view` gives. A notebook shows it inline.

    Args:
        html: The whole page, which needs no server and no network.
        clips: A row for each clip that was asked, the surest mistakes first. `shown` marks those on the page.
        notes: What the page left out.
    """

    html: str
    clips: pd.DataFrame
    notes: list[str]

    def save(self, path: str | Path) -> None:
        """Write the page.

        Args:
            path: The file, such as `view.html`.
        """
        publish(Path(path).expanduser(), self.html)

    def __repr__(self) -> str:
        return f"View({self.clips['shown'].sum()} clips, {len(self.html) / 1e6:.1f} MB)"

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 56rem; border: 1px solid #ccc"
        return f'<iframe title="viewer" sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.html)}"></iframe>'


@public
def view(
    model: Model,
    clips: ClipSet,
    *,
    scores: Mapping[str, pd.DataFrame] | None = None,
    audit: Audit | bool | None = None,
    cache: Cache = None,
    **options: Any,
) -> View:
    """Make one page on which to look inside a model, clip by clip.

    Args:
        model: A local generative model. With a gate or an adapter, the plain model's replies stand beside its own. Of
            any other model only an audit is shown.
        clips: Clips with questions, or with labels. Twins are shown side by side.
        scores: More to lay over the frames and words, by name. Each is a table with a clip's `id`, a token's `position`
            and its `score`, and perhaps a `layer`, such as `tokens.table.assign(score=...)`.
        audit: An audit of these clips to show, or whether to make one. By default labelled clips get one, if
            there is no question to ask.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.
        **options: Those of `interp view --help`, such as `shown=10` or `words=["red"]`.
    """
    chosen = STUDY.options_from(options | {"audit": audit if audit is None else bool(audit)})
    made = audit if isinstance(audit, Audit) else None
    return make_view(model, clips, chosen, load_panel(chosen, cache), cache, scores or {}, made)


def view_study(
    model: Model,
    clips: ClipSet,
    options: ViewOptions,
    cache: Cache,
    device: str | None = None,
    audit: Audit | None = None,
) -> Findings:
    panel = load_panel(options, cache, device)
    made = make_view(model, clips, options, panel, cache, {}, audit)
    return Findings(
        study="view",
        title="Inside the model",
        model=model.identity,
        settings=asdict(replace(options, judges=panel.names)) | {"notes": made.notes},
        tables={"view_clips": made.clips},
        files={STUDY.page: made},
        summary=" ".join(made.notes),
        retry=bool(panel.poll.failures),
    )


def view_sections(findings: Findings) -> list[Section]:
    finding = "The viewer shows clips one at a time: where the model looked, when it knew, and what it would have said."
    return [Section("Look inside", finding, caveats=findings.settings["notes"], links=[STUDY.page])]


def workloads(model: Model, clips: ClipSet, options: ViewOptions) -> list[Workload]:
    """Which clips are shown depends on all the replies, so their passes are left to the last run."""
    asked, audited = _parts(model, clips, options)
    work = (
        trove.workloads(model.with_(model.edits, None), clips, AuditOptions(explain=False, seed=options.seed))
        if audited
        else []
    )
    if asked and isinstance(model, GenerativeModel):
        regime, tokens = _regime(model, options), options.max_new_tokens

        def ask_part(model: Model, part: ClipSet, cache: Cache, _: object) -> pd.DataFrame:
            assert isinstance(model, GenerativeModel)
            replies = listing.replies(model, part, regime, tokens, cache)
            listing.confidences(model, part, replies, regime, cache)
            if can_probe(asked):
                record(model.with_(model.edits, None), part, regime=regime, cache=cache)
            return replies

        work += [Workload(EDIT, asked, regime, tokens=tokens, rows=len(listing.repliers(model)) + 2, work=ask_part)]
        work += [Workload(EDIT, asked[: options.shown], regime, tokens=tokens, rows=4 * (model.identity.frames or 1))]
    return work


def _parts(model: Model, clips: ClipSet, options: ViewOptions) -> tuple[ClipSet | None, bool]:
    """The clips to ask, and whether to show an audit."""
    questions = [clip for clip in clips if clip.question and isinstance(model, GenerativeModel)]
    audited = not questions and all(clip.label for clip in clips) if options.audit is None else options.audit
    if audited and not questions:
        return None, True
    require_generative(model.with_(model.edits, None), "be looked into")
    if not questions:
        raise InterpError("no clip has a question, and not all have a label to audit; give one or the other")
    if not all(word.strip() for word in options.words):
        raise InterpError("a word for the lens is empty; leave it out")
    return at_most_scenes_a_dataset(ClipSet(questions), options.scenes, options.seed), audited


def _regime(model: Model, options: ViewOptions) -> str:
    return options.regime or (model.gate and model.gate.regime) or "standard"


def make_view(
    model: Model,
    clips: ClipSet,
    options: ViewOptions,
    panel: Panel,
    cache: Cache,
    scores: Mapping[str, pd.DataFrame],
    audit: Audit | None,
) -> View:
    asked, audited = _parts(model, clips, options)
    require_scores(scores, clips)
    page = Page(model)
    if audit or audited:
        page.add_audit(
            audit or find_static_biases(model.with_(model.edits, None), clips, seed=options.seed, cache=cache)
        )
    table = clips.table[["id"]][:0].assign(shown=False)
    if asked and isinstance(model, GenerativeModel):
        table = page.add_clips(model, asked, options, _regime(model, options), panel, scores, cache)
        if left := len(clips) - len(asked):
            page.notes.append(f"{left} clips were not asked: they have no question, or lie past the limit on scenes.")
    return View(page.html(), table, page.notes)
