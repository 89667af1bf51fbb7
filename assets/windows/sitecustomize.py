"""Lets a private folder inside the sandbox's temporary folder inherit its permissions.

Newer Pythons give a folder of mode 0o700 permissions that leave the sandbox out, so tempfile can't
enter what it has made. The temporary folder is private already.
"""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any, Optional

_PRIVATE = 0o700
_TEMP = os.path.normcase(os.path.join(os.path.abspath(os.environ["TEMP"]), ""))
_mkdir = os.mkdir


class _Mkdir:
    """Not a function, which would become a method where pathlib keeps it in a class."""

    def __call__(self, path: Any, mode: int = 0o777, *, dir_fd: Optional[int] = None) -> None:
        if mode == _PRIVATE and os.path.normcase(os.path.abspath(os.fsdecode(path))).startswith(_TEMP):
            mode = 0o777
        _mkdir(path, mode, dir_fd=dir_fd)


def _run_the_one_that_this_hides() -> None:
    here = os.path.dirname(__file__)
    spec = importlib.machinery.PathFinder.find_spec(__name__, [path for path in sys.path if path != here])
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


os.mkdir = _Mkdir()
_run_the_one_that_this_hides()
