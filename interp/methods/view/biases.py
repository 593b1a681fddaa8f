"""The page's part on an audit: each bias's frames, and the clips that it harms."""

from typing import Any

from interp.compute.kept_frames import kept_sample
from interp.core.errors import InterpError
from interp.methods.trove.audit import Audit
from interp.methods.view.packing import Pictures

MOST_BIASES, MOST_HARMED = 8, 6
_FIGURES = "label mistaken_for significant accuracy_with accuracy_without n_with n_without n_wrong sbs q_value".split()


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
