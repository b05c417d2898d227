"""Scoring models on held-out labels, over a range of budgets and beside the baselines."""

from askworld.jobs.evaluate.job import evaluate
from askworld.report.results import Evaluation

__all__ = ["Evaluation", "evaluate"]
