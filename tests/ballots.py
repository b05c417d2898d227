"""Recordings of values, built straight from tables."""

from functools import cache

import numpy as np
import pandas as pd

import askworld
from askworld.core.metrics import likeliest
from tests.firms import recording


def values_world(truth, said, *, choices=(), confidence=None, price=None, predicate="what"):
    """`said` maps each resource to one value an instance, or None. The last quarter is the test split."""
    names = [f"i{number}" for number in range(len(truth))]
    split = np.where(np.arange(len(truth)) >= 0.75 * len(truth), "test", "train")
    responses = [
        pd.DataFrame({"instance": names, "resource": name, "value": values, "score": (confidence or {}).get(name)})
        for name, values in said.items()
    ]
    costs = [(name, "predicate", 0.01, (price or {}).get(name, 1)) for name in said]
    return askworld.read_recording(
        {
            "labels": pd.DataFrame({"instance": names, "predicate": predicate, "label": truth, "split": split}),
            "predicates": pd.DataFrame({"predicate": predicate, "answer": list(choices) or [""]}),
            "resources": pd.DataFrame(costs, columns=["resource", "scope", "seconds", "price"]),
            "responses": pd.concat(responses).dropna(subset="value").assign(predicate=predicate),
        }
    )


def witnesses(skills, count=2400, choices=(), **options):
    """Each resource is right with the chance `skills` gives it, as one number or one for each instance."""
    rng = np.random.default_rng(0)
    values = np.array(choices or [f"v{number}" for number in range(100_000)])
    truth = rng.integers(len(values), size=count)
    said = {
        name: values[(truth + (rng.random(count) > skill) * rng.integers(1, len(values), count)) % len(values)]
        for name, skill in skills.items()
    }
    return values[truth], said, {"choices": choices, **options}


def witnessed(skills, **options):
    truth, said, options = witnesses(skills, **options)
    return values_world(truth, said, **options)


@cache
def firms():
    """The recording of `tests.firms`, which has all three kinds of predicate."""
    return askworld.read_recording(recording())


def are_right(run):
    """For each query of a replay."""
    said = likeliest(run.recording.catalog, run.predicate, run.belief, run.candidates.code[:, 0])[0]
    return run.responded & (said == run.recording.label_codes)
