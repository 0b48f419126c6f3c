"""Reads and writes presets as TOML."""

import io
import json
import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeAlias

from gcnsynth.errors import PresetError
from gcnsynth.midi.chunks import HEADER_TAG
from gcnsynth.midi.text import plain_text
from gcnsynth.preset import corrections, microphones
from gcnsynth.preset.fields import Curve, nearest
from gcnsynth.preset.scales import DEGREE, Scale, keyboard_map, read_keyboard_map, read_scala
from gcnsynth.preset.schema import RULES, SECTIONS, Preset
from gcnsynth.system.resources import PRESETS

DEFAULT = "concert-grand"
FORMAT = 1

PresetSource: TypeAlias = str | os.PathLike[str] | Preset
Values = dict[str, Any]

MOST_BYTES = 1 << 20
_SCALA, _KBM = "tuning.scala", "tuning.kbm"
_CORRECTION = f"{corrections.SECTION}."


def names() -> list[str]:
    """The built-in presets, the default first."""
    return sorted((path.stem for path in PRESETS.glob("*.toml")), key=lambda n: (n != DEFAULT, n))


def load(source: PresetSource = DEFAULT, settings: Mapping[str, object] | None = None) -> Preset:
    """A built-in preset, a file or a `Preset`, changed by settings like {"room.decay_s": 2}."""
    return load_with_files(source, settings)[0]


def load_with_files(
    source: PresetSource, settings: Mapping[str, object] | None
) -> tuple[Preset, list[Path]]:
    """`load`, and every file that it read: each preset of the chain, and their tuning files."""
    files: list[Path] = []
    if isinstance(source, Preset):
        given = {key: attrgetter(key)(source) for key in ("description", *RULES)}
        for each in source.corrections:
            table = {name: getattr(each, name) for name in corrections.FIELDS}
            given[f"{_CORRECTION}{each.key}"] = table
        values = _checked(given, "the preset", Path(), files)
        values |= {_SCALA: source.scale, _KBM: source.keyboard_map}
        values["retuning_cents"] = source.retuning_cents
    else:
        values = _read(_find(source, Path()), (), files)
    values = _over(values, _checked(settings or {}, "setting", Path(), files))
    own = (values[key] for key in values if key.startswith(_CORRECTION))
    stray = (each for each in own if each != corrections.Correction(each.key))
    values[corrections.SECTION] = tuple(sorted(stray, key=attrgetter("key")))
    parts = {
        name: section(**{k.partition(".")[2]: values[k] for k in RULES if k.startswith(f"{name}.")})
        for name, section in SECTIONS.items()
    }
    top = {key: value for key, value in values.items() if "." not in key}
    return Preset(scale=values.get(_SCALA), keyboard_map=values.get(_KBM), **top, **parts), files


def parse_setting(text: str) -> tuple[str, object]:
    """Split `key=value`. The value is TOML, but a word or a path needs no quotes."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise PresetError(f"--set {text}: write it as key=value, like hammer.hardness=1.5")
    with suppress(ValueError):
        return key, tomllib.loads(f"value = {value}")["value"]
    with suppress(ValueError):  # like .5, which people type and TOML forbids
        return key, float(value)
    return key, value


def dump(preset: Preset) -> str:
    """The whole preset as a file for editing. Loading it gives the same preset."""
    description = json.dumps(preset.description, ensure_ascii=False)
    lines = [f"format = {FORMAT}", f"description = {description}"]
    section = ""
    for key, rule in RULES.items():
        prefix, _, name = key.rpartition(".")
        if prefix != section:
            lines += ["", f"[{(section := prefix)}]"]
            if section == "tuning" and preset.scale:
                lines.append(f"scala = {list(preset.scale.cents)}")
            if section == "tuning" and preset.keyboard_map:
                lines.append("# the values of a .kbm file, in its order")
                lines.append(f"kbm = {_toml(preset.keyboard_map.values())}")
        allowed = ", ".join(rule.choices) or f"{rule.low} to {rule.high}"
        by = f", by {rule.axis}" if rule.axis else ""
        lines += [f"# {rule.about} ({allowed}{by})", f"{name} = {_toml(attrgetter(key)(preset))}"]
    return "\n".join(lines + corrections.lines(preset.corrections)) + "\n"


def _toml(value: object) -> str:
    if isinstance(value, tuple) and isinstance(value[0], microphones.Microphone):
        tables = (", ".join(f"{k} = {v!r}" for k, v in vars(each).items()) for each in value)
        return "[\n" + "".join(f"  {{ {table} }},\n" for table in tables) + "]"
    if not isinstance(value, Curve):
        return json.dumps(value)
    return "{ " + ", ".join(f"{at} = {float(v)!r}" for at, v in value.points) + " }"


def _find(source: str | os.PathLike[str], folder: Path) -> Path:
    if source in names():
        return PRESETS / f"{source}.toml"
    path = folder / os.path.expanduser(source)  # noqa: PTH111 (it never raises)
    if not os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it never raises)
        if (name := str(source).lower()) in names():
            return _find(name, folder)
        hint = nearest(str(source), names())
        raise PresetError(f"{path}: no such file, and not one of {', '.join(names())}{hint}")
    return path


def parse(data: bytes, name: str) -> dict[str, Any]:
    """The TOML in a preset file's contents, not yet checked."""
    if data.startswith(HEADER_TAG):
        raise PresetError(f"{name}: this is a MIDI file, not a preset")
    if len(data) > MOST_BYTES:
        raise PresetError(f"{name}: a preset is at most 1 MiB")
    try:
        document = tomllib.loads(io.StringIO(_decoded(data), newline=None).read())
    except UnicodeDecodeError as error:
        raise PresetError(f"{name}: this is not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise PresetError(f"{name}: not valid TOML: {error}") from error
    if not document:  # as a failed `gcnsynth presets NAME > FILE` leaves it
        raise PresetError(f"{name}: there is no setting in this file")
    return document


def _decoded(data: bytes) -> str:
    """In Windows PowerShell, `gcnsynth presets NAME > FILE` writes UTF-16."""
    if data.isascii():  # as the built-in ones are, which so start without the import
        return data.decode()
    import webencodings

    return str(webencodings.decode(data, webencodings.UTF8, errors="strict")[0])


def _read(path: Path, children: tuple[Path, ...], files: list[Path]) -> Values:
    """A file's values over those of the presets that it extends."""
    if path.resolve() in children:
        raise PresetError(f"{path}: it extends itself, by way of {children[-1]}")
    files.append(path)
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise PresetError(f"{path}: {error.strerror}") from error
    document = parse(data, str(path))
    parent = document.pop("extends", None if path == PRESETS / f"{DEFAULT}.toml" else DEFAULT)
    values = _checked(document, str(path), path.parent, files)
    if parent is None:
        return values
    try:
        parent_path = _find(str(parent), path.parent)
    except PresetError as error:
        raise PresetError(f"{path}: extends: {error}") from error
    return _over(_read(parent_path, (*children, path.resolve()), files), values)


def _over(inherited: Values, values: Values) -> Values:
    """Values over those that they inherit. An empty section of corrections removes them all."""
    if corrections.SECTION in values:
        inherited = {k: v for k, v in inherited.items() if not k.startswith(_CORRECTION)}
    return inherited | values


def _checked(
    document: Mapping[str, object], origin: str, folder: Path, files: list[Path]
) -> Values:
    flat: dict[str, object] = {}
    for name, value in document.items():
        is_section = name in SECTIONS or (name == corrections.SECTION and value)
        if is_section and isinstance(value, Mapping):
            flat |= {f"{name}.{key}": inner for key, inner in value.items()}
        else:
            flat[name] = value
    if (version := flat.pop("format", FORMAT)) != FORMAT:
        raise PresetError(
            f"{origin}: format {version!r} is unknown: it must be the number {FORMAT}"
        )
    # A temperament chosen here is meant to be heard, whatever scale the parent has.
    values: Values = {_SCALA: None} if "tuning.temperament" in flat else {}
    for key, value in flat.items():
        try:
            values[key] = _value(key, value, folder, files)
        except (ValueError, PresetError) as error:
            raise PresetError(f"{origin}: {key}: {error}") from error
    return values


def _value(key: str, value: object, folder: Path, files: list[Path]) -> object:
    if key == "description":
        return plain_text(str(value))
    if key == "extends":
        raise ValueError("only a file can extend a preset; use --preset")
    if key == _SCALA:
        if isinstance(value, list) and value:
            return Scale(tuple(DEGREE.check(cents) for cents in value))
        return read_scala(_named_file(value, folder, files))
    if key == _KBM:
        if isinstance(value, list):
            return keyboard_map(value) if value else None
        return read_keyboard_map(_named_file(value, folder, files))
    if key == "mics.setup" and isinstance(value, list | tuple):
        return microphones.listed(list(value))
    if key == corrections.SECTION and value == {}:
        return ()
    if key.partition(".")[0] == corrections.SECTION:
        return corrections.checked(key.partition(".")[2], value)
    if key not in RULES:
        known = [*RULES, _SCALA, _KBM, "description"]
        elsewhere = [name for name in known if name.endswith(f".{key.rpartition('.')[2]}")]
        elsewhere = elsewhere or [name for name in known if f".{key}_" in name]  # without its unit
        hint = f"; did you mean {' or '.join(elsewhere)}?" if elsewhere else nearest(key, known)
        raise ValueError(f"there is no such setting{hint}")
    return RULES[key].check(value)


def _named_file(value: object, folder: Path, files: list[Path]) -> Path:
    """The file that a setting names. It is added to `files`, so that no output replaces it."""
    files.append(folder / os.path.expanduser(str(value)))  # noqa: PTH111
    return files[-1]
