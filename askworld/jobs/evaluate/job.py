"""`askworld.evaluate`: a recording and models in, an `Evaluation` out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import msgspec
from threadpoolctl import threadpool_limits

from askworld.agents.baselines import EVERYDAY
from askworld.core.errors import ModelError
from askworld.core.query import Budget, BudgetOptions
from askworld.data.files import PathLike
from askworld.data.recording_files import RecordingSource, read_recording
from askworld.jobs.evaluate.baselines import fit_baselines
from askworld.jobs.evaluate.held_out import hold_out, scored_labels
from askworld.jobs.evaluate.scoring import BootstrapScorer
from askworld.jobs.evaluate.sweep import Sweep, limits_spend
from askworld.model import Model, as_model
from askworld.progress import progress
from askworld.report.evaluation import lay_out
from askworld.report.results import EvaluationFigures

ModelSource = Model | PathLike
Models = ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource]


class Evaluation(EvaluationFigures):
    """What `evaluate` found. Print it for tables, `save` it as an HTML report, or take its figures from `to_dict`.

    Attributes:
        queries: How many held-out labels were scored.
        instances: How many instances those labels are about.
        notes: What a reader must know before trusting the figures.
        budget_given: Whether the caller limited the spend. If not, each model's `chosen` budget is a suggestion.
        models: Each model's scores `by_spend`, `by_deadline` and at its `chosen` budget, and what its `resources` add.
        baselines: Each baseline's scores `by_spend` and `by_deadline`.

    Budgets are compared by `quality`: macro F1 for yes/no, and accuracy for choices and open values.
    """

    def __repr__(self) -> str:
        return lay_out(self, with_charts=False).plain_text()

    def to_dict(self) -> dict[str, Any]:
        """Return every figure in plain dicts and lists, as `askworld evaluate --json` prints them."""
        return msgspec.json.decode(msgspec.json.encode(self), type=dict)

    def save(self, path: PathLike) -> None:
        """Write the report as one self-contained HTML page.

        Args:
            path: The file to write or replace.
        """
        lay_out(self, with_charts=True).save(path)


def evaluate(
    recording: RecordingSource, *models: Models, baselines: bool = True, **budget: Unpack[BudgetOptions]
) -> Evaluation:
    """Replay a recording's test labels through each model, over a range of budgets. Nothing is polled.

    Args:
        recording: A recording or its folder. If no label has `split=test`, a fifth of its instances is held out.
        *models: Each is a `Model`, a model file, a list of those, or a dict that names them.
        baselines: Whether to fit and score the baselines too.
        **budget: The budget options of `ask`. Each holds wherever it is not the thing varied.

    Returns:
        The scores at each spend and deadline, with a closer look at one budget for each model.

    Raises:
        DataError: The recording cannot be read, has no test label that every model can answer, or is a log
            that lacks the polls that a model would make.
        ModelError: No model was given, or one cannot be loaded.
        QueryError: A budget option is not valid.
    """
    given, named = Budget.of(**budget), _named(models)
    notes: list[str] = []
    data, named = hold_out(read_recording(recording), named, notes)
    with threadpool_limits(1):  # more threads only spin on matrices this small
        test = scored_labels(data, named, notes)
        scorer = BootstrapScorer(test)
        results = [
            Sweep(model, test, scorer, given).as_model(name, notes)
            for name, model in progress(named.items(), "replaying")
        ]
        fitted = fit_baselines(data, next(iter(named.values())), notes) if baselines else {}
        if fitted and given.precision:
            notes.append("The baselines have no precision control: they always take the likelier side.")
        uncontrolled = replace(given, precision=None, base_rate=None)
        curves = [
            Sweep(model, test, scorer, uncontrolled).as_baseline(name, deadlines=name in EVERYDAY)
            for name, model in progress(fitted.items(), "replaying baselines")
        ]
    return Evaluation(len(test), scorer.instances, notes, limits_spend(given), results, curves)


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
