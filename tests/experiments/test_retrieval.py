from dataclasses import replace

import numpy as np
import pandas as pd
from samples import biased_arrays

import interp
from interp.methods.trove.evidence import checked_evidence
from validation.testbed.baselines import baseline_rankings
from validation.testbed.retrieval import precisions, trove_rankings


def test_precision_counts_empty_places_as_misses():
    assert precisions(np.arange(20), np.arange(200) < 50) == {"P@10": 100, "P@25": 80, "P@100": 20, "R-precision": 40}


def test_each_score_ranks_its_own_clusters_and_their_most_typical_frames_come_first():
    candidates = pd.DataFrame(
        [
            ("b", 0, 0.3, 0.7, ""),
            ("b", 1, 0.6, 0.5, ""),
            ("b", 2, 0.9, 0.25, "SBS is not above chance"),
            ("b", 3, 0.1, 0.8, "ECS is not above 0.1"),
            ("a", 4, 1.0, 1.0, ""),
        ],
        columns=["label", "cluster", "ecs", "sbs", "reason"],
    )
    frames = pd.DataFrame({"frame": np.arange(10), "cluster": np.arange(10) // 2, "similarity": [0.5, 0.9] * 5})
    four_classes = interp.audit_arrays(biased_arrays(sequences=40), clusters=[2])
    audit = replace(four_classes, candidates=candidates.eval("score = ecs + sbs"), clusters=frames)
    assert {method: ranking.tolist() for method, ranking in trove_rankings(audit, "b").items()} == {
        "TRoVe": [3, 2, 1, 0],
        "ECS only": [5, 4, 3, 2, 1, 0],
        "SBS only": [7, 6, 1, 0, 3, 2],
    }


def test_every_baseline_but_random_finds_a_blatant_bias():
    arrays = biased_arrays(sequences=800, harm=1.0)
    evidence, shows = checked_evidence(tuple("abcd"), arrays), arrays["frame_embeddings"].argmax(axis=1) == 7
    marked = np.bincount(evidence.frame_clip, shows) > 0
    embeddings = np.c_[3 * marked, np.ones(800), 0.1 * np.random.default_rng(0).standard_normal((800, 4))]
    rankings = baseline_rankings(evidence, embeddings, 1, 1.0, 0)
    assert len(rankings) == 5
    for name, ranking in rankings.items():
        assert sorted(ranking) == list(range(len(shows)))
        assert (marked[evidence.frame_clip[ranking[:50]]].mean() > 0.9) == (name != "Random"), name
