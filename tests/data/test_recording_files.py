import numpy as np
import pandas as pd
import pytest

from askworld.core.errors import DataError
from askworld.core.status import ERROR, NOT_MADE, OK
from askworld.data import recording_reader
from askworld.data.recording_files import read_recording, write_recording

TABLES = {
    "labels": "instance,predicate,label,split\nSão Paulo,city,1,train\n007,city,0,test\n=x,city,0,train\n",
    "resources": "resource,scope,seconds,price\nkb,predicate,0.25,1.5\nllm,instance,2,10\n",
    "responses": "instance,resource,predicate,score\nSão Paulo,kb,city,0.5\n007,llm,city,-2\n",
    "polls": (
        "instance,resource,predicate,status,seconds\n"
        "São Paulo,kb,city,ok,0.125\nSão Paulo,llm,,error,1\n007,kb,city,ok,\n007,llm,,ok,3\n"
    ),
    "instances": "instance,name\n007,Bond\n",
}


@pytest.fixture
def folder(tmp_path):
    def write(**changes):
        for name, text in (TABLES | changes).items():
            if text is not None:
                (tmp_path / f"{name}.csv").write_text(text, encoding="utf-8")
        return tmp_path

    return write


def check(recording):
    assert recording.instances == ["São Paulo", "007", "=x"]
    assert list(map(str, recording.catalog.polls)) == ["kb(city)", "llm"]
    assert recording.outcome.tolist() == [[OK, ERROR], [OK, OK], [NOT_MADE, NOT_MADE]]
    assert recording.seconds[:2].tolist() == [[0.125, 1], [0.25, 3]]
    np.testing.assert_equal(recording.scores, [[0.5, np.nan], [np.nan, -2], [np.nan, np.nan]])
    assert (recording.labels.truth.tolist(), recording.labels.test.tolist()) == ([1, 0, 0], [0, 1, 0])
    assert recording.costs.price.tolist() == [1.5, 10]
    assert recording.fields == {"007": {"name": "Bond"}}


def test_no_opinion_failed_and_not_made_stay_apart(folder):
    check(read_recording(folder()))


def test_a_spreadsheet_can_save_every_table(folder):
    saved = {name: "\ufeffExport\n\n" + text.replace(",", ";").replace(".", ",") for name, text in TABLES.items()}
    check(read_recording(folder(**saved)))


def test_data_frames_serve_as_tables(folder):
    check(read_recording({path.stem: pd.read_csv(path, dtype={"instance": str}) for path in folder().iterdir()}))


def test_a_written_recording_reads_back(folder, tmp_path):
    write_recording(recording := read_recording(folder()), tmp_path / "copy")
    check(read_recording(tmp_path / "copy"))
    with pytest.raises(DataError, match="already holds a recording"):
        write_recording(recording, tmp_path / "copy")


def test_without_a_polls_table_every_poll_counts_as_made(folder):
    assert (read_recording(folder(polls=None)).outcome == OK).all()


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        ("responses", "llm", "lmm", r"responses.csv, line 3: unknown resource 'lmm'; did you mean 'llm'"),
        ("responses", "kb,city", "kb,City", "line 2: predicate 'City' is also written as 'city'"),
        ("responses", "kb,city", "kb,", "line 2: predicate is blank"),
        ("responses", "São", "Sa\u0303o", r"'S\\xe3o Paulo' is also written as 'Sa\\u0303o Paulo'"),
        ("labels", "007", "007 ", "'007 ' is also written as '007'"),
        ("polls", "error", "broken", "line 3: unknown status 'broken'"),
        ("polls", "0.125", "-1", "line 2: seconds is negative"),
        ("resources", "1.5", "-1", "line 2: resource 'kb': price must be"),
        ("resources", "llm", "kb", "line 3: resource 'kb': it is listed twice"),
    ],
)
def test_tables_that_do_not_fit_together_are_refused(folder, table, old, new, message):
    with pytest.raises(DataError, match=message):
        read_recording(folder(**{table: TABLES[table].replace(old, new)}))


def test_a_missing_table_is_named(folder):
    with pytest.raises(DataError, match=r"it has no responses\.csv"):
        read_recording(folder(responses=None))


def test_a_recording_past_the_limit_is_refused(folder, monkeypatch):
    monkeypatch.setattr(recording_reader, "MAX_CELLS", 5)
    with pytest.raises(DataError, match="the limit is 5 in all"):
        read_recording(folder())
