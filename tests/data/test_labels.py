import pytest

from askworld.core.errors import DataError
from askworld.data.labels import Label, read_labels

LABELS = "instance,predicate,label,split,Name\n007,spy,yes,,Bond\nNA,spy,no,Test,\n"


def test_labels_keep_their_order_and_fields_without_repeats(tmp_path):
    (tmp_path / "labels.csv").write_text(LABELS + "007, spy ,1,train,Bond\n")
    assert read_labels(tmp_path / "labels.csv") == [
        Label("007", "spy", True, False, {"Name": "Bond"}),
        Label("NA", "spy", False, True, {"Name": ""}),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("007,spy,no", r"the label of spy\('007'\) conflicts with line 2"),
        ("NA,spy,no", r"the split of spy\('NA'\) conflicts with line 3"),
        ("M,spy,no,holdout", "split is 'holdout'"),
        ("M,Spy,no", "predicate 'Spy' is also written as 'spy'"),
        ("M,ｓｐｙ,no", "predicate 'ｓｐｙ' is also written as 'spy'"),
        (" ,spy,no", "instance is blank"),
    ],
)
def test_a_doubtful_label_is_reported_with_its_line(tmp_path, row, message):
    (tmp_path / "labels.csv").write_text(LABELS + row)
    with pytest.raises(DataError, match=f"line 4: {message}"):
        read_labels(tmp_path / "labels.csv")
