"""The table of a recording that lists the labels which were taken from a resource."""

from collections.abc import Iterable, Iterator, Mapping

from askworld.core.recording import Borrowed
from askworld.data.cells import yes_or_no
from askworld.data.labels import Label, label_cell
from askworld.data.tables import Table, TableSource

BORROWED_HEADER = ("instance", "predicate", "resource", "label")


def read_borrowed(labels: Iterable[Label], source: TableSource | None) -> dict[tuple[str, str], str]:
    """The resource behind each such label. One that has been corrected in the labels table since is a true label."""
    if source is None:
        return {}
    truths, found = {label[:2]: label.truth for label in labels}, dict[tuple[str, str], str]()
    for block in Table(source, BORROWED_HEADER).kept_blocks():
        queries = zip(block.text("instance"), block.names("predicate"), strict=True)
        rows = zip(queries, block.names("resource", required=True), block.text("label"), strict=True)
        found |= {query: name for query, name, cell in rows if truths.get(query, "") in (cell, yes_or_no(cell))}
    return {query: name for query, name in found.items() if query in truths}


def borrowed_rows(truths: Mapping[tuple[str, str], bool | str], borrowed: Borrowed) -> Iterator[tuple[object, ...]]:
    """The rows under `BORROWED_HEADER`."""
    return ((*query, borrowed[query], label_cell(truth)) for query, truth in truths.items() if query in borrowed)
