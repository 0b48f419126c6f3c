"""The notes of an SFZ instrument. Where samplers differ, this reads the format as sfizz does."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gcnsynth.errors import FitError
from gcnsynth.fit.notes import names
from gcnsynth.fit.notes.clips import Clip
from gcnsynth.midi.protocol import DATA_MAX

Opcodes = dict[str, str]

_MOST_CHARACTERS = 32 << 20  # with all that is included
_MOST_DEPTH = 32
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TOKEN = re.compile(
    r"#define[ \t]+\$(?P<variable>\w+)[ \t]+(?P<meaning>\S+)"
    r'|#include[ \t]*"(?P<include>[^"\n]+)"'
    r"|<(?P<header>\w+)>"
    # A value may hold spaces. It runs to the next opcode, header or directive, or the line's end.
    r"|(?<![\w$])(?P<opcode>[\w$]+)=(?P<value>[^\n<]*?)"
    r"(?=[ \t](?:[\w$]+=|#define|#include)|[\n<]|\Z)"
)
_SCOPES = "global", "master", "group", "region"
_CONDITION = re.compile(r"(lo|hi)cc(\d+)")


class Instrument:
    """An SFZ file, read. `files` are all that it names, itself and its includes among them."""

    def __init__(self, path: Path) -> None:
        self.files: list[Path] = []
        self._path, self._characters = path, 0
        self._variables: dict[str, str] = {}
        self._controls: Opcodes = {}
        self._listings: dict[Path, dict[str, str]] = {}
        self._regions = list(self._read())
        self.files += [file for file, _ in self._regions]

    def clips(self) -> list[Clip]:
        """The samples that a plain blow plays, with no pedal down."""
        clips = []
        for file, region in self._regions:
            try:
                if self._is_note(region):
                    clips.append(_clip(file, region))
            except (ValueError, OverflowError) as error:
                raise FitError(f"{self._path}: the region of {file.name}: {error}") from error
        if not clips:
            raise FitError(f"{self._path}: no region plays a sample when a key is struck")
        return clips

    def _read(self) -> Iterator[tuple[Path, Opcodes]]:
        """Each region's sample, and its opcodes with those that it inherits."""
        scopes: dict[str, Opcodes] = {scope: {} for scope in ("control", *_SCOPES)}
        header = ""
        for name, value in [*self._tokens(self._path, 0), ("<>", "")]:
            if name != "<>":
                (opcodes := scopes.get(header, {}))[name] = value
                if name == "key":
                    opcodes |= {"lokey": value, "hikey": value, "pitch_keycenter": value}
                if header == "control":
                    self._controls[name] = value
                continue
            if header == "region":
                region = {k: v for scope in _SCOPES for k, v in scopes[scope].items()}
                if (sample := region.get("sample", "*"))[:1] not in "*":  # * is an oscillator
                    folder = scopes["control"].get("default_path", "")
                    yield self._file(folder + sample), self._controls | region
            header = value
            for scope in _SCOPES[_SCOPES.index(header) :] if header in _SCOPES else [header]:
                scopes[scope] = {}

    def _tokens(self, file: Path, depth: int) -> Iterator[tuple[str, str]]:
        """Opcodes and their values. A header is the value of "<>"."""
        self.files.append(file)
        try:
            with file.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
                text = stream.read(_MOST_CHARACTERS + 1)
        except (OSError, ValueError) as error:
            raise FitError(f"{file}: {getattr(error, 'strerror', error)}") from error
        if "\0" in text:
            raise FitError(f"{file}: this is not UTF-8 text; save it in that encoding")
        if depth > _MOST_DEPTH:
            raise FitError(f"{file}: it includes itself")
        self._count(len(text) + 1000)
        for token in _TOKEN.finditer(_COMMENT.sub(" ", text)):
            if token["variable"]:
                self._variables[token["variable"]] = self._expanded(token["meaning"])
            elif token["include"]:
                yield from self._tokens(self._file(self._expanded(token["include"])), depth + 1)
            elif token["header"]:
                yield "<>", token["header"]
            else:
                yield self._expanded(token["opcode"]), self._expanded(token["value"]).strip()

    def _expanded(self, text: str) -> str:
        """A variable may run straight into more text, as in $VELv1.wav."""

        def meaning(match: re.Match[str]) -> str:
            word = match[1]
            for size in range(len(word), 0, -1):
                if (value := self._variables.get(word[:size])) is not None:
                    self._count(len(value))
                    return value + word[size:]
            return match[0]

        return re.sub(r"\$(\w{1,200})", meaning, text) if "$" in text else text

    def _count(self, characters: int) -> None:
        self._characters += characters
        if self._characters > _MOST_CHARACTERS:
            raise FitError(f"{self._path}: it is over the limit of {_MOST_CHARACTERS >> 20} MB")

    def _file(self, name: str) -> Path:
        """Paths start at the main file's folder. Many were written on Windows, in any case."""
        file = self._path.parent
        for part in Path(name.replace("\\", "/")).parts:
            if not os.path.lexists(file / part):
                if file not in self._listings:
                    entries = file.iterdir() if os.access(file, os.R_OK) and file.is_dir() else ()
                    self._listings[file] = {each.name.lower(): each.name for each in entries}
                part = self._listings[file].get(part.lower(), part)
            file /= part
        return file

    def _is_note(self, region: Opcodes) -> bool:
        if region.get("trigger", "attack") not in ("attack", "first"):
            return False
        if _key(region.get("hikey", "127")) < 0 or int(region.get("end", 1)) <= 0:
            return False
        if "sw_last" in region and _key(region["sw_last"]) != _key(
            region.get("sw_default", region["sw_last"])
        ):
            return False
        for name, value in region.items():
            if name.startswith(("on_locc", "on_hicc", "start_locc", "start_hicc")):
                return False
            if condition := _CONDITION.fullmatch(name):
                at_rest = float(self._controls.get(f"set_cc{condition[2]}", _at_rest(condition[2])))
                if float(value) > at_rest if condition[1] == "lo" else float(value) < at_rest:
                    return False
        # A layer that only fades in with the pedal.
        return "xfin_hicc64" not in region


def _at_rest(controller: str) -> int:
    return {"7": 100, "10": 64, "11": DATA_MAX}.get(controller, 0)


def _key(text: str) -> int:
    key = names.key_of(text)
    return int(text) if key is None else key


def _clip(file: Path, region: Opcodes) -> Clip:
    def number(name: str, default: float = 0) -> float:
        if not abs(value := float(region.get(name, default))) < 1e12:
            raise ValueError(f"{name} cannot be {value}")
        return value

    low, high = (_key(region.get(*each)) for each in (("lokey", "0"), ("hikey", "127")))
    centre = region.get("pitch_keycenter", "60")
    key: int | None = None
    if number("pitch_keytrack", 100) == 0 and low == high:
        key = low
    elif centre != "sample":
        key = _key(centre)
    if key is not None:
        key += round(number("note_offset") + 12 * number("octave_offset") - number("transpose"))

    # Layers that fade into each other are heard alone between their fades.
    softest = max(number("lovel", 1), number("xfin_hivel"))
    loudest = min(number("hivel", DATA_MAX), number("xfout_lovel", DATA_MAX))
    velocity = None if loudest - softest > 100 else round((softest + loudest) / 2)
    if (strike := names.stated_strike(file)) and softest <= strike[1] <= loudest:
        velocity = strike[1]

    curve = {0: 0.0, DATA_MAX: 1.0} | {
        int(name[13:]): number(name) for name in region if name.startswith("amp_velcurve_")
    }
    gain_db = sum(number(f"{scope}volume") for scope in ("", "group_", "master_", "global_"))
    if len(curve) > 2 and velocity:
        points = sorted(curve)
        gain_db += 20 * np.log10(max(np.interp(velocity, points, [curve[v] for v in points]), 1e-6))
    start = max(0, round(number("offset")))
    frames = max(1, round(number("end")) + 1 - start) if "end" in region else None
    cents = number("tune", number("pitch"))
    return Clip(file, key, velocity, start, frames, float(gain_db), cents)
