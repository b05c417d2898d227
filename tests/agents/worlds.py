"""Worlds and measures that the agents' tests share."""

from functools import cache

import numpy as np
import pandas as pd

import askworld
from askworld.core.query import Limits
from askworld.core.replay import replay


@cache
def messy_world():
    """Three predicates, both scopes, named signals, a free poll, silences, failures, gaps and uneven latencies."""
    rng = np.random.default_rng(0)
    calls = [("kb", "a"), ("kb", "b"), ("kb", "c"), ("api", "a"), ("api", "b"), ("llm", "")]
    labels, polls, responses = [], [], []
    for number in range(360):
        name, kind, asked = f"i{number}", "abc"[rng.integers(3)], "abc"[number % 3]
        labels.append((name, asked, kind == asked, "test" if number >= 270 else "train"))
        for resource, about in calls:
            if rng.random() < 0.03:
                continue
            status = "error" if rng.random() < 0.05 else "ok"
            polls.append((name, resource, about, status, rng.choice([0.01, 0.02, 0.05, 0.16])))
            responses += [
                (name, resource, predicate, signal, 2 * (predicate == kind) + rng.normal())
                for predicate in about or "abc"
                for signal in (["x", "y"] if resource == "api" else [""])
                if status == "ok" and rng.random() < 0.8
            ]
    resources = [("kb", "predicate", 0.02, 0), ("api", "predicate", 0.03, 2), ("llm", "instance", 0.05, 4.5)]
    return askworld.read_recording(
        {
            "labels": pd.DataFrame(labels, columns=["instance", "predicate", "label", "split"]),
            "polls": pd.DataFrame(polls, columns=["instance", "resource", "predicate", "status", "seconds"]),
            "responses": pd.DataFrame(responses, columns=["instance", "resource", "predicate", "signal", "score"]),
            "resources": pd.DataFrame(resources, columns=["resource", "scope", "seconds", "price"]),
        }
    )


def run(policy, recording, **limits):
    return replay(policy, recording.testing(), Limits(**limits))


def accuracy(result):
    return (result.says_yes == result.recording.labels.truth).mean()


def polls_made(result):
    """The share of queries that made each poll, for those that some did."""
    counts = np.bincount(result.launches.poll) / len(result.belief)
    return {result.recording.catalog.polls[poll].resource: share for poll, share in enumerate(counts) if share}
