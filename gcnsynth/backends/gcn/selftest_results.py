"""Remembers the cards on which the self-test has passed, each with its driver and kernel."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gcnsynth.backends.gcn import contract
from gcnsynth.backends.gcn.runtime import Card
from gcnsynth.system.resources import cache_folder


def any_stored() -> bool:
    """Whether it is worth loading HIP to ask."""
    with suppress(OSError):
        return any(_folder().iterdir())
    return False


def is_stored(card: Card) -> bool:
    """Whether this card has passed with its present driver and the present kernel."""
    return _path(card).exists()


def store(card: Card) -> None:
    """Raises `OSError` if the cache cannot be written."""
    _folder().mkdir(parents=True, exist_ok=True)
    _path(card).write_text(f"{card}\n", encoding="utf-8")


def forget(card: Card) -> None:
    """Raises `OSError` if a stored pass cannot be removed."""
    if is_stored(card):
        _path(card).unlink()


def _folder() -> Path:
    return cache_folder() / "gcn-passes"


def _path(card: Card) -> Path:
    tested = repr(replace(card, index=0)).encode() + contract.object_path(card.target).read_bytes()
    return _folder() / hashlib.sha256(tested).hexdigest()[:32]
