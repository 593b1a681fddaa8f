"""What a study will ask of a model, stated before it runs. Checks, dry runs and `--shard` all follow from it."""

from collections.abc import Callable, Container
from dataclasses import dataclass

import pandas as pd

from interp.compute.completions import completion_store
from interp.compute.inputs import Inputs
from interp.compute.kinds import untrained_twin
from interp.compute.record import output_stores
from interp.compute.site_choice import choose_site
from interp.core.classes import Classes
from interp.core.clips import ClipSet
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.model import Decoding, Generates, Model
from interp.core.regimes import prompt_text
from interp.core.sharing import Share
from interp.core.sites import Site

RECORD, COMPLETE, EDIT = "record", "complete", "edit"


@dataclass(frozen=True, eq=False)
class Workload:
    """One pass over some clips, whose `step` is to `RECORD` them, `COMPLETE` their prompts, or respond under `EDIT`s.

    Each clip's prompt runs as `rows` rows, which generate at most `tokens` each. With an `untrained_seed`, the pass is
    made by the model's untrained twin. A `site` that has been chosen already stands in for the `pooling`.

    A job of an array does its own part of the clips, or all of those that are `needed_by_all`, as for a fit. Where the
    fields do not say what to do, `work(model, part, cache, share)` does it, and returns any responses that will be
    judged. An `EDIT` with no `work` is covered by another's.
    """

    step: str
    clips: ClipSet
    regime: str
    tokens: int = 0
    rows: int = 1
    temperature: float = 0.0
    top_p: float = 1.0
    json_keys: tuple[str, ...] = ()
    entropy: tuple[int, ...] = ()
    classes: Classes | None = None
    pooling: str | None = None
    untrained_seed: int | None = None
    site: Site | None = None
    needed_by_all: bool = False
    work: Callable[[Model, ClipSet, Cache, Share], pd.DataFrame | None] | None = None

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.tokens, self.temperature, self.top_p, self.json_keys)

    def done_by(self, model: Model) -> Model:
        """The model that makes this pass, in a study of `model`. It is the one that the other methods take."""
        return model if self.untrained_seed is None else untrained_twin(model, self.untrained_seed)

    def check(self, model: Model) -> None:
        """Raise unless this model can do it. Loads no weights."""
        prompt_text(self.regime, "")
        if self.step == RECORD:
            if self.site is None:
                choose_site(model, self.clips, self.pooling)
        elif not isinstance(model, Generates):
            raise InterpError(f"{model.identity.name} does not generate text; give it a study file of its own")

    def is_cached(self, model: Model, cache: Cache) -> bool:
        """Whether the cache holds every result. Decodes nothing, and loads no weights."""
        stored = self.stored_keys(model, cache)
        requests = Inputs(model, cache).known_requests(self.clips, self.regime, self.classes)
        return all(request is not None and request.key in stored for request in requests)

    def stored_keys(self, model: Model, cache: Cache) -> Container[str]:
        """The keys of the requests whose results the cache holds. Edits are not known ahead, so theirs are none."""
        if self.step == COMPLETE:
            return completion_store(model, self.decoding, self.entropy, cache)
        if self.step == EDIT:
            return ()
        stores = output_stores(model, model.identity, cache, self.classes, None, self.site)
        if self.site is not None and self.site not in model.sites:
            return stores[str(self.site.whole)]
        return stores["logits" if self.classes else "embedding"]
