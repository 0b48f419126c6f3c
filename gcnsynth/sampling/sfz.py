"""The SFZ text that tells a sampler when and how to play each sample."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gcnsynth.midi import plain_text
from gcnsynth.midi.protocol import PEDAL_ON
from gcnsynth.sampling.samples import VELOCITIES, Kind, Sample
from gcnsynth.version import VERSION

# A key's voices count against note_polyphony group by group, so each kind has its own. A new blow
# releases an earlier one that was no louder, as it would on the string.
_ONE_BLOW = "note_polyphony=1 off_mode=normal"
# A continuous pedal sends many values, and each within the range would play the sample again.
_PEDAL = "lokey=-1 hikey=-1 on_locc64={0} on_hicc64={0} amp_veltrack=0 loop_mode=one_shot"
_GROUPS = {
    Kind.NOTE: ("The notes", _ONE_BLOW),
    Kind.RESONANCE: ("The other strings, with the pedal down", f"locc64={PEDAL_ON} {_ONE_BLOW}"),
    Kind.RING: ("What rings on after a release", "trigger=release note_polyphony=1"),
    Kind.DAMPER: (
        "The dampers, which make no noise while the pedal holds them",
        f"trigger=release_key hicc64={PEDAL_ON - 1} lovel={VELOCITIES[0]} amp_veltrack=0",
    ),
    Kind.PEDAL_DOWN: ("The pedal going down", _PEDAL.format(127)),
    Kind.PEDAL_UP: ("The pedal coming up", _PEDAL.format(0)),
}
_COARSE_STEP = 5  # between the points of a velocity curve, which samplers join by straight lines


class Region(NamedTuple):
    """A sample as it was stored."""

    sample: Sample
    file: str
    scale: float  # takes the file's audio back to its true level


def text(title: str, folder: str, regions: Sequence[Region]) -> str:
    """The instrument, whose samples lie in `folder` beside it."""
    lines = [
        f"// {plain_text(title)}",
        f"// Sampled from the model by gcnsynth {VERSION}",
        "",
        f"<control> default_path={folder}/",
        # Without sustain_lo, sfizz holds notes from the least touch of the pedal.
        f"<global> amp_veltrack=100 sustain_lo={PEDAL_ON}",
    ]
    for number, (kind, (comment, opcodes)) in enumerate(_GROUPS.items(), 1):
        if own := [_region(region) for region in regions if region.sample.kind is kind]:
            lines += ["", f"// {comment}", f"<group> group={number} {opcodes}", *own]
    return "\n".join([*lines, ""])


def _region(region: Region) -> str:
    sample, scale = region.sample, region.scale
    opcodes: dict[str, object] = {"sample": region.file}
    curve = {}
    if sample.key:
        opcodes["key"] = sample.key
    if sample.layer and sample.gains is not None:
        velocities, most = sample.layer.velocities, sample.gains.max()
        opcodes |= {"lovel": velocities[0], "hivel": velocities[-1]}
        scale *= most  # since a curve goes from 0 to 1
        step = 1 if sample.kind is Kind.NOTE else _COARSE_STEP
        for n in reversed(range(len(velocities) - 1, -1, -step)):
            curve[f"amp_velcurve_{velocities[n]}"] = f"{sample.gains[n] / most:.6f}"
    opcodes["volume"] = f"{20 * math.log10(scale):.2f}"
    if sample.release_s is not None:
        opcodes["ampeg_release"] = sample.release_s
    elif sample.kind is Kind.NOTE:  # no damper, so only the next blow releases it
        opcodes |= {"loop_mode": "one_shot", "ampeg_release": 1}
    if sample.decay_db_s:
        opcodes["rt_decay"] = sample.decay_db_s
    return " ".join(["<region>", *(f"{name}={value}" for name, value in (opcodes | curve).items())])
