"""Scoring models on held-out labels, over a range of budgets and beside the baselines."""

from askworld.jobs.evaluate.job import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
