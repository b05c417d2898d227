"""How much a precision needs spent. Past some mean spend, more money gives hardly any more queries a verdict."""

import numpy as np

from askworld.core.arrays import Floats

# Spending stops rising where STEP times as much gives fewer than LEAST_GAIN of the queries more a verdict,
STEP, LEAST_GAIN = 1.25, 0.022
MOST_FORGONE = 0.08  # unless it then answers fewer than it could by this share of the queries
DEVIATIONS = 1.3  # by which errors must be under what a precision allows, for 90% confidence


def expected_calls(calls: Floats, doubt: Floats, precision: float) -> float:
    """How many calls a certificate is likely to cover, going by the beliefs alone.

    Args:
        calls: How many there are in each bin, from the least sure.
        doubt: For each bin, the chance that a call in it is wrong.
        precision: What is to be certified.
    """
    count, errors = (each[::-1].cumsum() for each in (calls, calls * doubt))
    allowed = count * (1 - precision)
    return float(count[errors <= allowed - DEVIATIONS * np.sqrt(allowed * precision)].max(initial=0))


def enough(spends: Floats, coverage: Floats) -> int:
    """Which of some budgets is enough, given what each spends and covers. They rise, and the last is no limit at all.

    That one is kept if the saving is small, since further polls are also what shows that a source has changed.
    """
    logs = np.log(np.maximum.accumulate(spends) + 1e-300)
    gain = coverage - np.interp(logs - np.log(STEP), logs, coverage, left=0)
    near = np.flatnonzero(coverage >= coverage.max() - MOST_FORGONE)
    steep = near[gain[near] >= LEAST_GAIN]
    place = int(steep[-1] if len(steep) else near[0])
    return place if STEP * spends[place] < spends[-1] else len(spends) - 1
