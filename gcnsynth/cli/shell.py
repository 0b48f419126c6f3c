"""What other systems' shells do for a command, and those of Windows leave to it."""

import argparse
import glob
import os
import re
import shlex
import sys
from typing import Any

from gcnsynth.errors import OptionError


class Files(argparse.Action):
    """Takes files' names. On Windows, where no name holds `*` or `?`, these are wildcards."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, words: Any, *_: Any
    ) -> None:
        setattr(namespace, self.dest, [name for word in words for name in _expanded(word)])


def _expanded(word: str) -> list[str]:
    if sys.platform != "win32" or not {"*", "?"} & set(word.removeprefix("\\\\?\\")):
        return [word]
    # Brackets are plain letters there, and common in the names of music.
    if names := glob.glob(word.replace("[", "[[]"), recursive=True):  # noqa: PTH207
        return sorted(names)
    raise OptionError(f"{word}: no file has such a name")


def names_a_folder(word: str) -> bool:
    """Whether it ends in a slash, which on Windows may lean either way."""
    return word.endswith(("/", os.sep))


def as_typed(word: str) -> str:
    r"""Windows reads the end of "my out\" as a quotation mark, and the rest as the same word."""
    name, quote, rest = word.partition('"')
    if sys.platform != "win32" or not quote or "=" in name:  # a setting's value may be quoted
        return word
    if rest:
        raise OptionError(f'Windows misreads a \\ before a closing quote: write "{name}/"')
    return f"{name}\\"


def quoted(name: str) -> str:
    """A name as the user would type it."""
    if sys.platform == "win32":
        return name if re.fullmatch(r"[\w.:/\\-]+", name) else f'"{name}"'
    return shlex.quote(name)
