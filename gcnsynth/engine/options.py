"""The options that decide what is heard, and on which device it is computed."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypedDict, Unpack

from gcnsynth import preset as presets
from gcnsynth.engine import decimator
from gcnsynth.engine.table_cache import build_tables, tables_for, without_room
from gcnsynth.errors import OptionError
from gcnsynth.preset import Preset, PresetSource
from gcnsynth.preset.fields import nearest
from gcnsynth.preset.files import load_with_files
from gcnsynth.tables import LOWEST_DRAFT_RATE, LOWEST_MODEL_RATE, Tables

LOWEST_RATE, HIGHEST_RATE = 8000, 192000
MOST_GAIN_DB = 60.0

# The tuner's craft, which goes with any pitch and temperament.
_TUNERS_SETTINGS = ("stretch", "stretch_cents", "error_cents", "unison_width", "unison_cents")
# What other libraries, and the command, call our keywords.
_OTHER_NAMES = {
    **dict.fromkeys(["sr", "fs", "samplerate", "sample_rate", "sampling_rate"], "rate"),
    **dict.fromkeys(["microphone", "microphones"], "mics"),
    **dict.fromkeys(["reverb", "room"], "dry"),
    "set": "settings",
    "stereo": "mono",
    "variation": "vary",
    "volume": "gain",
    "offset": "start",
    "seconds": "duration",
}
_LIKENESS = 0.7  # keywords are short, so with less "vary" would pass for "dry"


def names_a_tuning(settings: Mapping[str, object] | None) -> bool:
    """Tell whether the settings choose a pitch or a scale, which then overrules a MIDI file's."""
    section = (settings or {}).get("tuning")
    names = [key.removeprefix("tuning.") for key in settings or () if key.startswith("tuning.")]
    names += section if isinstance(section, Mapping) else ()
    return any(name not in _TUNERS_SETTINGS for name in names)


def check_keywords(call: str, given: Iterable[str], known: Collection[str]) -> None:
    """Raise `TypeError`, as Python would, but with the keyword that may have been meant."""
    for name in given:
        if name not in known:
            hint = nearest(_OTHER_NAMES.get(name, name), known, _LIKENESS)
            hint = hint or f"; it takes {', '.join(known)}"
            raise TypeError(f"{call}() got an unexpected keyword argument {name!r}{hint}")


class Changes(TypedDict, total=False):
    """The options, besides the settings, that can change while a piano sounds."""

    preset: PresetSource
    seed: int | None
    mics: str | None
    dry: bool
    gain: float


class SoundOptions(Changes, total=False):
    """The fields of `Sound` that are given as keyword arguments."""

    settings: Mapping[str, object] | None
    rate: int
    backend: str
    gcn_target: str


@dataclass(frozen=True, kw_only=True)
class Sound:
    """What `Synth`, `render` and the commands have in common."""

    preset: PresetSource = presets.DEFAULT
    settings: Mapping[str, object] | None = None
    seed: int | None = None
    mics: str | None = None
    rate: int = 48000
    dry: bool = False
    gain: float = 0.0  # dB, before the limiter
    backend: str = "auto"
    gcn_target: str = "gfx900"
    variation: tuple[int, float] | None = None  # the seed and strength of `vary`, in a render
    draft: bool = False  # for clips: the model runs at the rate itself, if that is not too low

    def __post_init__(self) -> None:
        if self.rate not in range(LOWEST_RATE, HIGHEST_RATE + 1):
            raise OptionError(
                f"the rate must be a whole number from {LOWEST_RATE} to {HIGHEST_RATE} Hz, "
                f"not {self.rate!r}"
            )
        if not abs(self.gain) <= MOST_GAIN_DB:
            raise OptionError(f"the gain must be within {MOST_GAIN_DB:g} dB of 0, not {self.gain}")
        object.__setattr__(self, "rate", int(self.rate))

    @property
    def oversampling(self) -> int:
        """The model runs at this multiple of the rate."""
        return -(-(LOWEST_DRAFT_RATE if self.draft else LOWEST_MODEL_RATE) // self.rate)

    @property
    def delay(self) -> int:
        """The frames by which the decimator makes the output late."""
        return decimator.DELAY if self.oversampling > 1 else 0

    @property
    def instrument(self) -> Preset:
        """The preset with its settings, seed and microphones."""
        return self._loaded[0]

    @cached_property
    def played(self) -> Preset:
        """The instrument after its variation, if it has one."""
        if not self.variation:
            return self.instrument
        from gcnsynth.preset.variation import vary

        return vary(self.instrument, *self.variation)

    @property
    def files(self) -> list[Path]:
        """The files that the instrument was read from."""
        return self._loaded[1]

    @cached_property
    def _loaded(self) -> tuple[Preset, list[Path]]:
        named = {"seed": self.seed, "mics.setup": self.mics}
        chosen = {key: value for key, value in named.items() if value is not None}
        return load_with_files(self.preset, {**(self.settings or {}), **chosen})

    def changed(
        self, settings: Mapping[str, object] | None = None, **changes: Unpack[Changes]
    ) -> "Sound":
        """This sound with further settings. A new `preset` keeps none of the earlier ones."""
        check_keywords("set", changes, ["settings", *Changes.__annotations__])
        if not isinstance(settings, Mapping | None):
            raise OptionError('settings look like {"room.decay_s": 2}; name a preset with preset=')
        if settings or changes.keys() - {"dry", "gain"}:
            plain = replace(self, preset=self.instrument, settings=settings, seed=None, mics=None)
            sound = replace(plain, **changes)
            sound.instrument  # noqa: B018 (a mistake is raised here)
        else:
            sound = replace(self, **changes)
            vars(sound)["_loaded"] = self._loaded
        return sound

    def pinned(self, backend: str) -> "Sound":
        """The same on this back end, with an instrument that no process reads from files again.

        The settings stay, since they also apply to the pianos of a take's program changes.
        """
        sound = replace(self, preset=self.instrument, backend=backend)
        vars(sound)["_loaded"] = self._loaded
        return sound

    def varied(self, seed: int, strength: float) -> "Sound":
        """The same with its piano varied, and likewise those of a take's program changes."""
        if not strength:
            return self
        sound = replace(self, variation=(seed, strength))
        vars(sound)["_loaded"] = self._loaded
        return sound

    def same_piano(self, other: "Sound") -> bool:
        """Whether the two have the same tables, at one rate."""
        return (self.instrument, self.dry) == (other.instrument, other.dry)

    def needs_build_after(self, last: "Sound") -> bool:
        """Whether more than the room's level has changed."""
        piano, room = self.instrument, last.instrument.room
        level_apart = replace(piano, room=replace(piano.room, level_db=room.level_db))
        return (level_apart, self.dry) != (last.instrument, last.dry)

    def tables_after(self, last: "Sound", tables: Tables) -> Tables:
        """The tables, given those of the sound before."""
        if self.needs_build_after(last):
            return self.tables_for_change()
        from gcnsynth.model.piano import with_room_level

        tables = with_room_level(tables, self.instrument)
        return without_room(tables) if self.dry else tables

    def retuned(self, cents: tuple[float, ...]) -> "Sound":
        """The same with each of the 88 keys moved by so many cents, if any are given."""
        if not cents:
            return self
        preset = replace(self.instrument, retuning_cents=cents)
        return replace(self, preset=preset, settings=None, seed=None, mics=None)

    def tables(self) -> Tables:
        """The tables that are played. Varied ones are used once, so they bypass the cache."""
        return self._tables(build_tables if self.variation else tables_for)

    def tables_for_change(self) -> Tables:
        """The same, but only named presets are cached, and not each place of a knob."""
        return self._tables(build_tables if isinstance(self.preset, Preset) else tables_for)

    def _tables(self, make: Callable[[Preset, int], Tables]) -> Tables:
        tables = make(self.played, self.rate * self.oversampling)
        return without_room(tables) if self.dry else tables
