"""A file is written whole or not at all."""

import errno
from pathlib import Path

import pytest

from gaugelib.files import write_whole


def test_text_is_written_as_utf8_with_its_own_line_endings(tmp_path):
    file, ordinary = tmp_path / "new" / "marks.csv", tmp_path / "ordinary"
    write_whole(file, b"old")
    write_whole(file, "Zoë\r\nκ\n")
    ordinary.touch()
    assert file.read_bytes() == b"Zo\xc3\xab\r\n\xce\xba\n"
    assert file.stat().st_mode == ordinary.stat().st_mode
    assert list(file.parent.iterdir()) == [file]


def test_a_full_disk_is_named_and_leaves_the_old_file(tmp_path, monkeypatch):
    def write_half(path, data):
        path.write_text("ha")
        raise OSError(errno.ENOSPC, "No space left on device")

    file = tmp_path / "marks.csv"
    file.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(OSError, match=r"no space left to save .*marks\.csv"):
        write_whole(file, "half")
    assert file.read_text() == "old"
    assert list(tmp_path.iterdir()) == [file]
