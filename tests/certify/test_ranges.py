import numpy as np
import pytest

from askworld.certify.ranges import ScoreRanges
from tests.worlds import recording_of

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("recorded", "accepted", "refused"),
    [
        (RNG.beta(2, 2, 400), [0, 1], [-1, 57]),
        (RNG.normal(size=400), [-5, 5], [-99, 99]),
        (RNG.pareto(1, 400).round(), [0, 400], [-1]),
        (RNG.choice([1.0, 2.0, 5.0], 400), [1, 5], [3, 0]),
        (RNG.choice([0.77, 0.83], 40), [0.5, 1], [2]),
        (RNG.normal(size=10), [1e9], []),
    ],
)
def test_what_is_in_range_live_and_in_a_replay(recorded, accepted, refused):
    ranges = ScoreRanges.fit(recording_of(np.arange(len(recorded)) % 2 == 0, {"only": recorded}))
    later = np.array([*accepted, *refused, np.nan])
    expected = [False] * len(accepted) + [True] * len(refused) + [False]
    assert ranges.rejected(recording_of(np.arange(len(later)) > 0, {"only": later}))[:, 0].tolist() == expected
    assert [ranges.features(0, {"good": score}) is None for score in later[:-1]] == expected[:-1]
    assert ranges.features(0, {}) == []
