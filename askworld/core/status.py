"""The status of a poll: one numbering for episodes and recordings, and one set of names for traces and files."""

from typing import Final, Literal, get_args

NOT_MADE: Final = 0
OK: Final = 1  # with NaN scores it had no opinion, which is evidence
ERROR: Final = 2  # not evidence
TIMEOUT: Final = 3
# Only in an episode, which shows its policy a timeout as an ERROR.
FLYING: Final = 4
UNAVAILABLE: Final = 5

# A poll that has ended, in the order of the numbers. One that was cancelled counts as not made.
PollStatus = Literal["cancelled", "ok", "error", "timeout"]
STATUS_NAMES: Final[tuple[PollStatus, ...]] = get_args(PollStatus)
