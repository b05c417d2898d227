"""Small simulated worlds whose best policy is known."""

import numpy as np
import pandas as pd

from askworld.core.episode import ANSWER, LAUNCH
from askworld.core.policy import Decision, Policy
from askworld.data.recording_files import read_recording


def recording_of(truth, scores, *, price=None, seconds=None, latency=None, test_share=0.25):
    """A recording of the predicate "good". `scores` maps each resource to one score an instance, NaN for no opinion.

    `price` and `seconds` map resources to declared costs, and `latency` to one measured time an instance.
    """
    names = [f"i{number}" for number in range(len(truth))]
    price, seconds = dict.fromkeys(scores, 1.0) | (price or {}), dict.fromkeys(scores, 0.01) | (seconds or {})
    split = np.where(np.arange(len(truth)) >= (1 - test_share) * len(truth), "test", "train")

    def long(column, values):
        frames = [
            pd.DataFrame({"instance": names, "resource": name, "predicate": "good", column: values[name]})
            for name in scores
        ]
        return pd.concat(frames)

    return read_recording(
        {
            "labels": pd.DataFrame({"instance": names, "predicate": "good", "label": truth, "split": split}),
            "resources": pd.DataFrame(
                [
                    {"resource": name, "scope": "predicate", "seconds": seconds[name], "price": price[name]}
                    for name in scores
                ]
            ),
            "responses": long("score", scores).dropna(),
            "polls": long("seconds", seconds | (latency or {})).assign(status="ok"),
        }
    )


def noisy_world(count=1200, seed=0, **options):
    """Independent witnesses: `weak` (price 1), `fair` (2) and `strong` (8), with useless `noise` (1)."""
    rng = np.random.default_rng(seed)
    truth = rng.random(count) < 0.5
    strength = {"noise": 0.0, "weak": 0.6, "fair": 1.0, "strong": 2.0}
    scores = {name: (2 * truth - 1) * size + rng.normal(size=count) for name, size in strength.items()}
    return recording_of(truth, scores, price={"fair": 2.0, "strong": 8.0}, **options)


def signpost_world(count=1200, seed=0, **options):
    """`sign` (price 1) says nothing of the truth, only whether `left` or `right` (4 each) knows it."""
    rng = np.random.default_rng(seed)
    truth, left, guess = rng.random((3, count)) < 0.5
    scores = {
        "sign": 1.0 * left,
        "left": 1.0 * np.where(left, truth, guess),
        "right": 1.0 * np.where(left, guess, truth),
    }
    return recording_of(truth, scores, price={"left": 4.0, "right": 4.0}, **options)


class MeanScore:
    """An integrator that needs no training."""

    def belief(self, episode):
        return 1 / (1 + np.exp(-np.nansum(episode.scores, axis=1)))

    def state(self):
        return {}


class InOrder(Policy):
    """Launches every legal poll, first to last, and answers when nothing is left."""

    integrator = MeanScore()

    def decide(self, episode, legal):
        waiting = np.where(episode.flying > 0, 1, ANSWER)
        actions = np.where(legal.any(axis=1), LAUNCH + legal.argmax(axis=1), waiting)
        return Decision.of_actions(actions, self.integrator.belief(episode), legal.shape[1])

    def state(self):
        return {}
