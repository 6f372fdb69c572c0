"""Files generated for one user, in the server's private temporary directory."""

import re
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any

from imputers.events import Event

MAX_NAME_LENGTH = 120
MAX_NAME_BYTES = 200
_UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]')


class Placeholder(Enum):
    """An argument that `write_file` substitutes. An enum member keeps its identity when pickled."""

    PATH = "path"


class Download:
    """A file that is deleted with this object: after a fetch, a failed job or its workspace's removal."""

    def __init__(self, name: str) -> None:
        self.token = secrets.token_urlsafe(16)
        self.name = _UNSAFE_CHARACTERS.sub("_", name).lstrip(". ")[-MAX_NAME_LENGTH:]
        directory = Path(tempfile.mkdtemp())
        self.path = directory / self.name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore")
        self._finalizer = weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)

    def delete_file(self) -> None:
        self._finalizer()


def write_file(
    path: Path, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Event, ...]:
    """Call `function` with `path` for `Placeholder.PATH` in `args`, and return its events, if any.

    Without a placeholder, write what `function` returns.
    """
    if any(arg is Placeholder.PATH for arg in args):
        return function(*(path if arg is Placeholder.PATH else arg for arg in args), **kwargs) or ()
    content = function(*args, **kwargs)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return ()
