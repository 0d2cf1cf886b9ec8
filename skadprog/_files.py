"""Writing a file without putting the old one at risk."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replace_when_complete(path: str | os.PathLike) -> Iterator[Path]:
    """Give a draft to write, which takes the place of `path` if the block ends without an error.

    The draft does not exist yet. It has the name of `path`, from which libraries choose the format.
    """
    named = Path(path).expanduser()
    if named.exists() and not named.is_file():  # a pipe or a device must not be replaced
        yield named
        return
    target = named.resolve()
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        # Beside the target, since only a move within one file system is atomic.
        with TemporaryDirectory(".part", ".", target.parent) as folder:
            draft = Path(folder, named.name)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(named)) from None  # name the user's file
