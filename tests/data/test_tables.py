import csv
import gzip
import os

import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from askworld.core.errors import DataError
from askworld.data import tables
from askworld.data.tables import Table, write_table

CLEAN = "instance,score,label\nNA,0.5,1\nnull,-1.25,0\n007,1200,1\nSão Paulo,0.001,0\n"
ROWS = [("NA", 0.5, True), ("null", -1.25, False), ("007", 1200.0, True), ("São Paulo", 0.001, False)]
AS_PEOPLE_SAVE_IT = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("-1.25", '"-1,25"').replace("0.001", '"0,001"'),
    "spaces after commas": CLEAN.replace(",", ", "),
    "header case and spaces": CLEAN.replace("instance,score,label", " Instance,SCORE ,Label"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title": 'Scores, "final"\n\n' + CLEAN,
    "Excel's delimiter hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "index column": "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.splitlines())),
    "wrapped heading": CLEAN.replace("label", 'label,"checked\nby"'),
    "words for flags": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",FALSE\n"),
    "formatted flags": CLEAN.replace(",1\n", ",1.000\n").replace(",0\n", ",0E+00\n"),
}
REFUSED = {
    "": "is empty; it needs the columns instance, score, label",
    "instance,value,label\n": "no column 'score'.* line 1 has instance, value, label",
    "instance,score,label,Score\n": "more than one column named 'score'",
    CLEAN + "Paris, France,1,1\n": "line 6: 4 cells under 3 headings",
    CLEAN + '"open,1,1\nnext,1,1\n': "line 6: .*check its quotes",
    CLEAN + '"two\nlines",1,1\n\nx,1,maybe\n': "line 9: label is 'maybe'",
    CLEAN + "x,1,2\n": "line 6: label is '2'",
    CLEAN + "x,inf,1\n": "line 6: score is 'inf'",
    CLEAN + "x,,1\n": "line 6: score is blank",
    CLEAN + 'x,"1,200",1\n': "line 6: score is '1,200', where ',' could mark decimals or thousands",
    'instance,score,label\nx,"1,200",1\n': "line 2: score is '1,200'",
    "instance;score;label\nx;1.200;1\n": "line 2: score is '1.200'",
    "instance;score;label\nx;0,5;1\ny;1.200;1\n": "line 3: score is '1.200'",
}

awkward = st.text(st.sampled_from("'\"=+-@,;|\t\r\n \u2028\x00\ufeff1.aé＝"), max_size=6) | st.text(max_size=6)


def read(source, size=512):
    return [
        row
        for block in Table(source, ["instance", "score", "label"]).blocks(size)
        for row in zip(block.text("instance"), block.numbers("score"), block.flags("label"), strict=True)
    ]


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize("size", [1, 512])
@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_a_file_reads_alike_however_it_was_saved(saved, form, size):
    assert read(saved(AS_PEOPLE_SAVE_IT[form]), size) == ROWS


@pytest.mark.parametrize("size", [1, 512])
@pytest.mark.parametrize(("text", "message"), REFUSED.items())
def test_a_doubtful_file_is_refused_with_its_cause_and_line(saved, text, message, size):
    with pytest.raises(DataError, match=message):
        read(saved(text), size)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_data_frame_reads_like_a_file(frame):
    assert read(frame(dict(zip(["Instance", "score", "label"], zip(*ROWS, strict=True), strict=True))), 3) == ROWS
    (block,) = Table(frame({"instance": ["'=1", "b", "c"], "score": [1.0, None, float("nan")]}), ["instance"]).blocks()
    assert list(block.text("instance")) == ["'=1", "b", "c"]
    assert block.numbers("score", blank=-1).tolist() == [1, -1, -1]


def test_a_long_file_keeps_its_line_numbers(saved):
    with pytest.raises(DataError, match="line 20002: label"):
        read(saved("instance,score,label\r\n" + "ab,1,1\r\n" * 20_000 + "x,1,?"))


def test_lenient_reading_lists_malformed_rows_and_goes_on(saved):
    table = Table(saved('instance,n\na,1\nb,1,2\n"c"d,1\ne,1\n'), ["instance"])
    rows = [
        (line, name, row in block.faults)
        for block in table.blocks(lenient=True)
        for row, (line, name) in enumerate(zip(block.lines, block.text("instance"), strict=True))
    ]
    assert rows == [(2, "a", False), (3, "b", True), (4, "", True), (5, "e", False)]


def test_what_is_not_a_table_is_named(saved, tmp_path, monkeypatch):
    with pytest.raises(DataError, match="not UTF-8"):
        read(saved(CLEAN, "cp1252"))
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(CLEAN.encode())[:-12])
    os.mkfifo(tmp_path / "pipe")
    for name in "cut.csv.gz", "pipe", "absent.csv", ".":
        with pytest.raises(DataError, match="cannot read"):
            read(tmp_path / name)
    monkeypatch.setattr(tables, "MAX_LINE_CHARS", 1000)
    with pytest.raises(DataError, match="a line of over 1,000 characters"):
        read(saved("x" * 100_000))


def test_a_field_is_found_whatever_the_case_of_its_heading(saved):
    table = Table(saved("instance,Company Name\nc1,Acme\n"), ["instance"])
    (fields,) = next(table.blocks()).fields(table.extras)
    assert fields == {"Company Name": "Acme"}
    assert fields["company_name"] == fields.get("company name") == "Acme"
    assert "company_name" in fields
    assert fields.get("domain", "none") == "none"


@given(st.lists(st.tuples(awkward, awkward), min_size=1, max_size=30), st.sampled_from(["t.csv", "t.csv.gz"]))
@example([("=1+1", "'=1+1"), ("'-5", "-5"), (" a", "\r"), ("'", "''@")], "t.csv")
def test_any_text_written_reads_back_exactly(tmp_path_factory, rows, name):
    path = tmp_path_factory.getbasetemp() / name
    write_table(path, ["a", "id", "=b, c"], [(a, number, b) for number, (a, b) in enumerate(rows)])
    blocks = Table(path, ["id"]).blocks(7)
    assert [row for block in blocks for row in zip(block.text("a"), block.text("=b, c"), strict=True)] == rows


@given(st.lists(awkward, max_size=30))
@example(["=1+1", " @SUM(A1)", "-1+1", "\n=1", "+33 1", "-5\n"])
def test_no_text_written_is_a_formula(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "formulas.csv"
    write_table(path, ["text"], [[text] for text in texts])
    with path.open(encoding="utf-8", newline="") as stream:
        for (cell,) in csv.reader(stream):
            assert not cell.lstrip().startswith(tuple("=+-@")) or cell[1:].replace(".", "", 1).isdigit()


def test_negative_numbers_stay_numbers(tmp_path):
    write_table(tmp_path / "t.csv", ["longitude"], [["-58.38"], [-1.5]])
    assert (tmp_path / "t.csv").read_text().split() == ["longitude", "-58.38", "-1.5"]
