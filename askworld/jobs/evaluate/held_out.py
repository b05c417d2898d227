"""Choosing the labels to score on, and making sure that no model has learned from them."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from askworld.core.agent import FOLDS
from askworld.core.errors import DataError, listed
from askworld.core.recording import Recording
from askworld.logs.support import TOP_UP, supported, unsupported_polls
from askworld.model import Model
from askworld.training import train

MAX_LABELS = 50_000
LEAST_SCORED = 0.9  # of a log's test labels; those with no stand-in are no fair sample to leave out

log = logging.getLogger("askworld")


def hold_out(recording: Recording, models: Mapping[str, Model], notes: list[str]) -> tuple[Recording, dict[str, Model]]:
    """A recording with a test split, and models that never saw it. One that did is trained again without it.

    Of a log, it gives only what the gaps allow.
    """
    if not recording.labels.test.any():
        test = recording.folds(FOLDS, seed=0) == 0
        recording = replace(recording.subset(np.arange(len(recording))), labels=recording.labels._replace(test=test))
        notes.append("No label has split=test, so a fifth of the instances was held out for this evaluation.")
    notes += filter(None, (recording.drawn_note(), recording.testing().reference_note()))
    usable, of_gaps, logged = supported(recording)
    if of_gaps and usable.labels.test.sum() <= LEAST_SCORED * logged.labels.test.sum():
        raise DataError(f"too few of the log's test instances are complete to stand in for the rest; run {TOP_UP}")
    notes += of_gaps
    unbiased = {}
    for name, model in models.items():
        recording.aligned(model.catalog)  # refuses a model of other resources before any training
        if not model.learned_from(recording.subset(recording.withheld())):
            _check_support(usable, name, model)
            unbiased[name] = model
            continue
        log.warning(
            "%s learned from the labels that it would be scored on; training %s without them", name, model.agent
        )
        unbiased[f"{name} (retrained)"] = train(recording, model.agent)
        notes.append(
            f"{name} learned from the held-out labels, so its figures are those of a new {model.agent} model,"
            " trained on the other labels with default settings."
        )
    return usable, unbiased


def _check_support(recording: Recording, name: str, model: Model) -> None:
    if resources := unsupported_polls(recording, model.catalog):
        raise DataError(
            f"{name} may poll {listed(resources)} where this log never did, so the log cannot show how it would fare;"
            f" complete a random sample with {TOP_UP}"
        )


def scored_labels(recording: Recording, models: Mapping[str, Model], notes: list[str]) -> Recording:
    """The test labels of the predicates that every model knows."""
    test, names = recording.testing(), recording.catalog.predicates
    known = np.array([all(name in model.catalog.predicates for model in models.values()) for name in names])
    shared = known[test.labels.predicate]
    if not shared.any():
        raise DataError(f"the test labels are about {listed(names)}, and not every model knows any one of them")
    if not shared.all():
        left_out = listed(names[number] for number in np.unique(test.labels.predicate[~shared]))
        notes.append(f"Left out, as not every model knows them: {left_out}.")
    if shared.sum() > MAX_LABELS:
        notes.append(f"Scored on a random sample of the {shared.sum():,} test labels.")
    return sample(test.subset(shared), MAX_LABELS)


def sample(recording: Recording, labels: int) -> Recording:
    """A random sample of whole entities, with at most about that many labels."""
    chance = np.random.default_rng(0).random(len(recording.instances))
    return recording.subset(chance[recording.label_entities] * len(recording) < labels)
