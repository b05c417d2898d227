"""Labels and resources in, recording out."""

from askworld.jobs.record.job import record
from askworld.jobs.record.preview import Preview, Summary

__all__ = ["Preview", "Summary", "record"]
