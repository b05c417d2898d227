"""Answering a table of queries, live or from a recording."""

from askworld.jobs.batch.job import batch
from askworld.jobs.summary import Summary

__all__ = ["Summary", "batch"]
