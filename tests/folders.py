"""A check on the user's files."""

from contextlib import contextmanager


@contextmanager
def left_as_it_was(folder):
    """No file in it may be added, removed or changed within the block."""
    contents = {path: path.read_bytes() for path in folder.iterdir()}
    yield
    assert {path: path.read_bytes() for path in folder.iterdir()} == contents
