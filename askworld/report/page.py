"""A page of sections, tables and figures, as HTML or plain text. No string given to it is read as markup."""

import io
import textwrap
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from askworld.data.files import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TEXT_WIDTH = 110
COLOURS = ("#2563eb", "#ea580c", "#059669", "#c026d3", "#b45309", "#0891b2", "#e11d48", "#65a30d", "#7c3aed", "#64748b")
FIGURE_STYLE: Any = {
    "axes.edgecolor": "#cbd5e1",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": "#475569",
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9.5,
    "grid.color": "#eef2f6",
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "askworld",
    "text.parse_math": False,  # a $ is a $, so label a logarithmic axis with a plain formatter
    "xtick.color": "#64748b",
    "ytick.color": "#64748b",
}


class Cell(NamedTuple):
    """A table's cell with more than text: a fainter `note` after it, and a `bar` from 0 to 1 behind it."""

    text: str
    note: str = ""
    bar: float | None = None


class Page:
    """Add its parts from top to bottom, then `save` it as HTML or take its `plain_text`."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self._title, self._subtitle = title, subtitle
        self._parts: list[dict[str, Any]] = []

    def section(self, heading: str, introduction: str = "") -> None:
        self._add("heading", text=heading, introduction=introduction)

    def text(self, text: str, *, warning: bool = False) -> None:
        self._add("text", text=text, warning=warning)

    def headlines(self, figures: Mapping[str, str]) -> None:
        """A row of large numbers, each under its name."""
        self._add("headlines", figures=figures)

    def table(
        self,
        header: Sequence[str],
        rows: Iterable[Sequence[str | Cell]],
        *,
        names: int = 1,
        marked: Collection[int] = (),
        folded: str = "",
    ) -> None:
        """The first `names` columns are text, and the rest numbers. `folded` hides the table behind that line."""
        cells = [[cell if isinstance(cell, Cell) else Cell(cell) for cell in row] for row in rows]
        self._add("table", header=header, rows=cells, names=names, marked=marked, folded=folded)

    @contextmanager
    def figure(self, caption: str, *, wide: bool = False) -> Iterator["Axes"]:
        """Yield axes to draw on. Figures that follow each other stand two abreast, unless `wide`."""
        import matplotlib
        from matplotlib.figure import Figure

        drawing = io.StringIO()
        with matplotlib.rc_context(FIGURE_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure = Figure(figsize=(10.6, 4.2) if wide else (5.2, 3.8), layout="constrained")
            yield figure.subplots()
            figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        svg = drawing.getvalue()
        self._add("figure", svg=svg[svg.index("<svg") :], caption=caption, wide=wide)

    def save(self, path: PathLike) -> None:
        """Write the page atomically, as one HTML file that loads nothing."""
        import jinja2

        templates = jinja2.Environment(loader=jinja2.PackageLoader("askworld.report", "."), autoescape=True)
        html = templates.get_template("page.html").render(title=self._title, subtitle=self._subtitle, parts=self._parts)
        with replacing(path) as scratch:
            scratch.write_text(html, encoding="utf-8")

    def plain_text(self) -> str:
        """The page for a terminal, without its introductions, headlines, figures and folded tables."""
        blocks = [f"{_printable(self._title)}: {_printable(self._subtitle)}"]
        for part in self._parts:
            if part["kind"] == "heading":
                blocks.append(f"{_printable(part['text'])}\n{'-' * len(part['text'])}")
            elif part["kind"] == "text":
                text = "Note: " * part["warning"] + _printable(part["text"])
                blocks.append(textwrap.fill(text, TEXT_WIDTH, break_on_hyphens=False))
            elif part["kind"] == "table" and not part["folded"]:
                blocks.append(_text_table([part["header"], *part["rows"]], part["names"], part["marked"]))
        return "\n\n".join(blocks)

    def _add(self, kind: str, **content: object) -> None:
        self._parts.append({"kind": kind, **content})


def _text_table(rows: Sequence[Sequence[str | Cell]], names: int, marked: Collection[int]) -> str:
    cells = [list(map(_printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for number, row in enumerate(cells, start=-1):  # The header has no number.
        padded = (cell.ljust(widths[i]) if i < names else cell.rjust(widths[i]) for i, cell in enumerate(row))
        lines.append(("> " if number in marked else "  ") + "  ".join(padded).rstrip())
    return "\n".join(lines)


def _printable(cell: str | Cell) -> str:
    """Escape control characters, so that a name cannot move the cursor or change the colours."""
    text = f"{cell.text} {cell.note}".strip() if isinstance(cell, Cell) else cell
    return text if text.isprintable() else repr(text)[1:-1]
