"""Reading a trusted resource's response as an answer."""

from askworld.core.answer import Scores
from askworld.core.errors import DataError, listed


def said(scores: Scores, predicate: str, takes_value: bool) -> bool | str | None:
    """What a response answers about a predicate, taken at its word.

    Returns:
        For a choice or an open value, the surest value, as it was written. For yes/no, whether the score is above
        0.5. None for no opinion.

    Raises:
        DataError: The response is not of a form that can be read as an answer without training. The message reads on
            from the resource's name.
    """
    score = scores.get(predicate)
    if score is None or score == []:
        return None
    if isinstance(score, list):
        if takes_value:
            return score[0].value
        given = f"the value {score[0].value!r:.80}"
    elif isinstance(score, dict):
        given = f"named signals ({listed(score)})"
    elif not takes_value and 0 <= score <= 1:
        return score > 0.5
    else:
        given = f"the score {score:g}"
    needed = "a value" if takes_value else "true, false or one score from 0 to 1"
    raise DataError(f"gave {given} about {predicate!r}, which cannot be read as an answer: that takes {needed}")
