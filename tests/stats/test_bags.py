import numpy as np
import pytest
import torch

from interp.stats.auroc import plain_auroc
from interp.stats.bags import Bags, fit_bags
from interp.stats.logistic import fit_logistic


def planted(seed, clips=200, strength=4.0):
    """In each positive clip, one token in any place lies further along the first axis."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(4, 14, clips)
    bags = Bags(rng.standard_normal((sizes.sum(), 8)).astype(np.float32), sizes)
    labels, places = np.arange(clips) % 2 == 1, rng.integers(sizes)
    bags.values[(bags.starts + places)[labels], 0] += strength
    return bags, labels, places


def test_it_finds_the_token_that_tells_where_the_mean_and_the_last_do_worse():
    (bags, labels, _), (new, _, places) = planted(0), planted(1)
    probe = fit_bags(bags, labels)
    found = np.array([probe.scores(tokens).argmax() for tokens in new.split()])
    assert plain_auroc(new.scores(probe), labels) > 0.97 and (found == places)[labels].mean() > 0.93
    assert plain_auroc(fit_logistic(bags.means, labels, 1.0).scores(new.means), labels) < 0.9


def test_with_nothing_planted_it_is_at_chance():
    aurocs = []
    for seed in range(8):
        (bags, labels, _), (new, _, _) = planted(seed, strength=0), planted(seed + 100, strength=0)
        aurocs.append(plain_auroc(new.scores(fit_bags(bags, labels)), labels))
    assert np.mean(aurocs) == pytest.approx(0.5, abs=0.04)


def test_the_fit_is_a_minimum_of_the_stated_loss_by_torchs_gradient():
    bags, labels, _ = planted(2, clips=60)
    probe = fit_bags(bags, labels, c=50)
    x = torch.tensor((bags.values - bags.values.mean(0)) / bags.values.std(0))
    weights = torch.tensor(probe.weights * bags.values.std(0), dtype=torch.float32, requires_grad=True)
    odds = torch.stack([each.logsumexp(0) for each in (x @ weights + probe.intercept).split(bags.sizes.tolist())])
    loss = torch.nn.functional.binary_cross_entropy_with_logits(odds, torch.tensor(labels * 1.0), reduction="sum")
    (0.5 * loss + weights @ weights / 2).backward()
    assert weights.norm() > 1 and weights.grad.norm() < 0.02
