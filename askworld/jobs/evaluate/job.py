"""`askworld.evaluate`: a recording and models in, an `Evaluation` out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from threadpoolctl import threadpool_limits

from askworld.agents.baselines import EVERYDAY
from askworld.core.errors import ModelError
from askworld.core.query import Budget, BudgetOptions
from askworld.core.recording import Recording
from askworld.data.files import PathLike
from askworld.data.recording_files import RecordingSource, read_recording
from askworld.jobs.evaluate.held_out import Notes, hold_out, scored_labels
from askworld.jobs.evaluate.scoring import Scorer
from askworld.jobs.evaluate.sweep import Sweep, limits_spend
from askworld.model import Model, as_model
from askworld.progress import progress
from askworld.report.results import Evaluation

ModelSource = Model | PathLike
Models = ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource]


def evaluate(
    recording: RecordingSource, *models: Models, baselines: bool = True, **budget: Unpack[BudgetOptions]
) -> Evaluation:
    """Replay the recording's test labels through each model, and each baseline, over a range of budgets.

    A model is a `Model` or its file; pass a dict to name them. `budget` holds wherever it is not the thing varied.
    """
    given, notes = Budget.of(**budget), Notes()
    named = _named(models)
    data, named = hold_out(read_recording(recording), named, notes)
    with threadpool_limits(1):  # more threads only spin on matrices this small
        return _study(data, named, given, baselines, notes)


def _study(data: Recording, named: Mapping[str, Model], given: Budget, baselines: bool, notes: Notes) -> Evaluation:
    test = scored_labels(data, named, notes)
    scorer = Scorer(test)
    results = [
        Sweep(model, test, scorer, given).as_model(name, notes) for name, model in progress(named.items(), "replaying")
    ]
    others = {}
    if baselines:
        from askworld.jobs.evaluate.baselines import fit_baselines

        others = fit_baselines(data, next(iter(named.values())), notes)
    if others and given.precision:
        notes.add("The baselines have no precision control: they always take the likelier side.")
    plain = replace(given, precision=None, base_rate=None)
    curves = [
        Sweep(model, test, scorer, plain).as_baseline(name, deadlines=name in EVERYDAY)
        for name, model in progress(others.items(), "replaying baselines")
    ]
    return Evaluation(len(test), scorer.instances, list(notes), limits_spend(given), results, curves)


def _named(groups: Sequence[Models]) -> dict[str, Model]:
    """A file goes by its name and a `Model` by its agent's, numbered if that is taken."""
    named: dict[str, Model] = {}
    for group in groups:
        if not isinstance(group, Mapping):
            sources = group if isinstance(group, Sequence) and not isinstance(group, str) else [group]
            pairs = [(one.agent if isinstance(one, Model) else Path(one).stem, one) for one in sources]
        else:
            pairs = list(group.items())
        for name, source in pairs:
            named[f"{name} {len(named) + 1}" if name in named else name] = as_model(source)
    if not named:
        raise ModelError("give at least one model to evaluate")
    return named
