"""The times of votes, as exports write them."""

import math
import re
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

_EPOCH = datetime(1970, 1, 1)
# Mail's form and Mechanical Turk's begin with the weekday. The parser of mail would misread a 12-hour clock.
_MAIL = re.compile(r"(Mon|Tue|Wed|Thu|Fri|Sat|Sun),? (?!.*[AaPp]\.?[Mm]\b)")


def seconds(cell: str) -> float | None:
    """A time in seconds since 1970, in UTC unless it names a zone. A blank is 0, and what cannot be read None."""
    if ":" not in cell:
        with suppress(ValueError):
            number = float(cell or 0)
            while 1e11 < number < math.inf:  # Milliseconds or finer: as seconds, it would be after the year 5000.
                number /= 1000
            return number if math.isfinite(number) else None
    try:
        iso = cell.removesuffix(" UTC").replace("/", "-")
        moment = parsedate_to_datetime(cell) if _MAIL.match(cell) else datetime.fromisoformat(iso)
    except (ValueError, OverflowError):
        return None
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()
