"""The search for rates and markups, against a rule whose results are known."""

import numpy as np

from askworld.agents.voi.frontier import Setting, frontier

PRICES, GAINS = np.array([1.0, 2.0, 8.0]), np.array([0.2, 0.3, 0.9])


def short_sighted(rate, markups):
    """It buys every poll that is worth its price alone, though only the best of them counts."""
    use = rate * PRICES * markups < GAINS
    return Setting(rate, markups, PRICES @ use, 2 * (GAINS * use).max(), 0.1, use * 1.0)


def test_settings_run_from_nothing_to_everything_and_drop_those_that_a_mixture_beats():
    settings = frontier(short_sighted, PRICES, np.arange(3), GAINS)
    spends = [setting.spend for setting in settings]
    assert (spends[0], spends[-1], spends) == (0, PRICES.sum(), sorted(spends))
    assert 3 not in spends  # the two weak polls together


def test_markups_skip_the_weak_polls_that_a_strong_one_makes_needless():
    best = [each for each in frontier(short_sighted, PRICES, np.arange(3), GAINS) if each.quality == 2 * GAINS.max()]
    assert best[0].spend == PRICES[-1]
