import os

import pytest

from askworld.core.errors import DataError
from askworld.data.files import check_writable, replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "kept.csv").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path) as scratch:
        scratch.write_text("half")
        scratch.write_text(str(1 / 0))
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "private.csv").touch(0o600)
    with replacing(path) as scratch:
        scratch.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    ("name", "cause"), [(".", "a folder"), ("absent/file", "no folder"), ("pipe", "a pipe"), ("link", "also an input")]
)
def test_an_output_that_cannot_work_is_refused(tmp_path, name, cause):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "input").touch()
    (tmp_path / "link").symlink_to("input")
    with pytest.raises(DataError, match=cause):
        check_writable(tmp_path / name, None, tmp_path / "input")
