import os
import stat
from contextlib import suppress

import pytest

from cpi_engine.files import replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs pipes and file modes")


def test_a_private_file_is_never_readable_by_others(tmp_path):
    (tmp_path / "private").touch(0o600)
    with replacing(tmp_path / "private") as file:
        assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}
        file.write(b"new")
    assert [(path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.iterdir()] == [(b"new", 0o600)]


def test_a_pipe_gets_the_whole_output_or_nothing(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with suppress(KeyError), replacing(pipe) as file:
            file.write(b"half")
            raise KeyError
        with replacing(pipe) as file:
            file.write(b"whole")
        assert pipe.is_fifo() and reader.read() == b"whole"
