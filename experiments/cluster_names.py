"""Are clusters named rightly? Each cluster here is the frames that show one known feature."""

from dataclasses import replace

import numpy as np
import pandas as pd
import typer
from jaxtyping import Int

import interp
from interp.core.classes import Classes
from interp.methods.trove.audit import Audit, AuditInputs
from interp.methods.trove.naming import name_clusters
from interp.methods.trove.vocabulary import VOCABULARY
from validation.testbed.videos import Configuration, draw_videos

SIGLIP, XCLIP = "google/siglip-base-patch16-224", "microsoft/xclip-base-patch32"
RIGHT_WORDS = {
    "pins": {"bowling"},
    "hoop": {"basketball", "hoop"},
    "lawn": {"trees", "tree", "bushes", "grass", "lawn"},
    "object": {"red"},
    "background": {"red"},
}


def with_clusters(clips: interp.ClipSet, clusters: Int[np.ndarray, "clip frame"]) -> Audit:
    """An audit of no model, whose frames fall into these clusters."""
    names, labels = np.unique(clips.column("label"), return_inverse=True)
    centroids = np.eye(clusters.max() + 1)
    arrays = {
        "class_names": names,
        "labels": labels,
        "sequence_logits": np.eye(len(names))[labels],
        "frame_embeddings": centroids[clusters.ravel()],
        "frame_logits": np.zeros((clusters.size, len(names))),
        "frame_sequence": np.arange(clusters.size) // clusters.shape[1],
    }
    audit = interp.audit_arrays(arrays, clusters=[len(centroids)])
    return replace(
        audit,
        clusters=audit.clusters.assign(cluster=clusters.ravel()),
        _clustering=replace(audit._clustering, centroids=centroids),
        _inputs=AuditInputs(clips, Classes(tuple(names.tolist()), ("{}",)), None, "all_mean"),
    )


def main(seed: int = 1) -> None:
    actions = interp.generate_actions(42, seed=seed)
    sceneries, kinds = np.unique(actions.column("scenery"), return_inverse=True)
    audit = with_clusters(actions, kinds[:, None].repeat(8, axis=1))
    planted = {name: (audit, cluster) for cluster, name in enumerate(sceneries)}
    for feature in ("object", "background"):
        videos = draw_videos(Configuration(feature, 0.0, 2, 2), 160, np.random.default_rng(seed))
        planted[feature] = with_clusters(videos.clips(feature), videos.shows_feature.astype(int)), 1

    siglip, xclip = interp.load(SIGLIP, frames=1), interp.load(XCLIP)
    rows = {}
    for feature, (audit, cluster) in planted.items():
        others = [phrase for phrase in VOCABULARY if RIGHT_WORDS[feature].isdisjoint(phrase.split())]
        tried = {"SigLIP": (siglip, None), "without the right words": (siglip, others), "X-CLIP": (xclip, None)}
        rows[feature] = {
            column: name_clusters(audit, [cluster], namer, phrases=phrases, seed=seed)["name"][0] or "no name"
            for column, (namer, phrases) in tried.items()
        }
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    typer.run(main)
