"""Whole-or-absent writes."""

import os

import pytest

from tensorbake.support.files import write_atomically


@pytest.mark.parametrize("taken", range(9))
def test_a_disk_that_takes_a_little_at_a_time(tmp_path, monkeypatch, taken):
    write = os.write
    with monkeypatch.context() as patch:
        patch.setattr(os, "writev", lambda file, chunks: write(file, b"".join(chunks)[:taken]))
        patch.setattr(os, "write", lambda file, data: write(file, data[:2]))
        write_atomically(tmp_path / "new/file", b"abc", b"", memoryview(b"defgh"))
    assert [path.read_bytes() for path in (tmp_path / "new").iterdir()] == [b"abcdefgh"]
