"""The plain model that every kernel is tested against: the same tables, in float64, one sample
after another, with every mode computed all the time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcnsynth import layout
from gcnsynth.backends.interface import Engine, State
from gcnsynth.layout import BLOCK, CHANNELS, KEYS
from gcnsynth.tables import Audio, Records, Tables

Floats = NDArray[Any]

BANKS = layout.KIND_HAMMER, layout.KIND_STRUCK, layout.KIND_RESONANT


class Stage:
    """All banks of one kind in one stage with one resampler, side by side."""

    def __init__(self, tables: Tables, tasks: Records) -> None:
        self.tasks = tasks
        picks = np.concatenate(
            [t["first_tile"] * layout.TILE + np.arange(t["modes"]) for t in tasks]
        )
        self.bank = np.repeat(np.arange(len(tasks)), tasks["modes"])
        self.starts = np.flatnonzero(np.diff(self.bank, prepend=-1))
        names = layout.MODE_TILE.names or ()
        self.c = {n: tables.tiles[n].ravel()[picks].astype(float) for n in names}
        self.x, self.y = np.zeros((2, len(picks)))
        self.position, self.speed, self.squeeze, self.stiffness = np.zeros((4, len(tasks)))
        self.flying = np.zeros(len(tasks), bool)
        self.kind = tasks["kind"][0]
        self.resampler = tables.resamplers[tasks["resampler"][0]]
        self.stride = int(self.resampler["stride"])
        self.last_input, self.spill = np.zeros((2, len(tasks), BLOCK))

    def run(self, frame: Floats, inputs: Floats) -> tuple[Floats, Floats]:
        """One block. For hammers, `inputs` are strike rows. Returns outputs and forces."""
        c, shift = self.c, frame[layout.CHANNEL_SHIFT]
        if frame[layout.CHANNEL_CLEAR] > 0:
            self.x[:] = self.y[:] = self.squeeze[:] = self.flying[:] = 0
            self.last_input[:] = self.spill[:] = 0
        pressure = frame[c["damper"].astype(int)]
        hush = frame[layout.CHANNEL_HUSH] * self.stride / 2**layout.HUSH_SHIFT
        left = 1 - c["damping"] * pressure - hush
        spring = c["spring"] * left
        keep = (c["keep"] + c["spring"]) * left**2 - spring
        push_x, push_y = c["push_x"] + shift * c["shift_x"], c["push_y"] + shift * c["shift_y"]
        if self.kind == layout.KIND_RESONANT:
            push_x, push_y = c["push_x"] * (1 - pressure), 0
        if resampled := self.tasks["resampler"][0]:
            inputs = self._down(inputs * np.logical_or.reduceat(pressure < 1, self.starts)[:, None])
        out, drive = np.zeros((2, len(self.tasks), BLOCK // self.stride))
        hammers = self.kind == layout.KIND_HAMMER
        self.touched = inputs[:, 1] > 0
        busy = not hammers or self.flying.any() or self.touched.any()
        for t in range(BLOCK // self.stride):
            if busy:
                drive[:, t] = self._force(t, inputs, shift) if hammers else inputs[:, t]
            u = drive[self.bank, t]
            self.x, self.y = (
                keep * self.x + self.y + push_x * u,
                self.y - spring * self.x + push_y * u,
            )
            out[:, t] = np.add.reduceat(self.x, self.starts)
        self.flying &= self.touched | (self.speed >= 0)
        return self._up(out) if resampled else out, drive

    def _down(self, inputs: Floats) -> Floats:
        both, self.last_input = np.hstack([self.last_input, inputs]), inputs
        starts = np.arange(self.stride, BLOCK + 1, self.stride)
        return np.asarray(both[:, starts[:, None] + np.arange(BLOCK)] @ self.resampler["down"])

    def _up(self, steps: Floats) -> Floats:
        both = np.hstack([self.spill, np.zeros_like(self.spill)])
        for n, output in enumerate(steps.T):
            place = slice(n * self.stride, n * self.stride + BLOCK)
            both[:, place] += np.outer(output, self.resampler["up"][BLOCK : 2 * BLOCK])
        self.spill = both[:, BLOCK:]
        return both[:, :BLOCK]

    def _force(self, t: int, strikes: Floats, shift: float) -> Floats:
        task = self.tasks
        each = self.c["read_x"] * self.x + self.c["read_y"] * self.y
        string = np.add.reduceat(each, self.starts) * (1 + task["give"].astype(float) * shift)
        for n in np.flatnonzero((strikes[:, 0] == t) & (strikes[:, 1] > 0)):
            self.squeeze[n] = max(self.squeeze[n], 0)
            self.position[n] = string[n] + self.squeeze[n]
            self.speed[n], self.stiffness[n], self.flying[n] = strikes[n, 1], strikes[n, 2], True
        squeeze = np.where(self.flying, self.position - string, self.squeeze)
        pressed = np.maximum(squeeze, 0) * self.flying
        rush = np.maximum(1 + task["hysteresis"] * (squeeze - self.squeeze), 0)
        felt = self.stiffness * pressed ** task["exponent"] * rush
        force: Floats = pressed * felt / (1 + task["slack"] * felt)
        self.touched |= pressed > 0
        self.squeeze = squeeze
        self.speed -= task["recoil"] * force
        self.position += self.speed * self.flying
        return force


class Model64(Engine):
    """It computes each job as it is submitted."""

    backend = device = "model"
    max_blocks = 1024

    def __init__(self, tables: Tables) -> None:
        self.tables, self.results = tables, list[Floats]()
        self.value, self.target, self.step = np.zeros((3, CHANNELS))
        self.room = tables.room
        self.lines = np.zeros((layout.ROOM_LINES, max(1, int(self.room["length"]))))
        self.pasts: dict[int, Floats] = {}  # what each delay has been fed, by its row
        self.forces: list[Floats] = []  # of every block: (hammers, BLOCK)
        tasks = tables.tasks
        self.steps: list[Stage | np.void] = []
        for stage in range(1, tasks["stage"].max() + 1):
            here = tasks[tasks["stage"] == stage]
            for kind, resampler in sorted(set(here[["kind", "resampler"]].tolist())):
                if kind in BANKS:
                    alike = (here["kind"] == kind) & (here["resampler"] == resampler)
                    self.steps.append(Stage(tables, here[alike]))
            self.steps += list(here[~np.isin(here["kind"], BANKS) & (here["part"] == 0)])

    def submit(self, first_block: int, blocks: int, events: bytes) -> None:
        records = np.frombuffer(events, layout.EVENT)
        numbers = range(first_block, first_block + blocks)
        audio = [self.block(n, records[records["block"] == n % 2**32]) for n in numbers]
        self.results.append(np.concatenate(audio))

    def collect(self) -> Audio:
        return self.results.pop(0).astype(np.float32)

    def capture(self) -> State:
        raise NotImplementedError("the model's state is not the kernels'")

    def close(self) -> None:
        self.results.clear()

    def block(self, number: int, events: Records) -> Floats:
        """The stereo samples of one block."""
        bus = np.zeros((self.tables.rows, BLOCK))
        frame = self._control(number, events, bus)

        def gather(task: np.void, side: int = 0) -> Floats:
            terms = self.tables.terms[task["first_term"] + side * task["terms"] :][: task["terms"]]
            return np.asarray(terms["weight"].astype(float) @ bus[terms["row"]])

        for step in self.steps:
            if isinstance(step, Stage):
                rows = step.tasks["row"]
                bus[rows], force = step.run(frame, np.array([gather(t) for t in step.tasks]))
                if step.kind == layout.KIND_HAMMER:
                    bus[rows + 1], bus[rows + 2] = force, bus[rows] ** 2
                    self.forces.append(force)
            elif step["kind"] == layout.KIND_MIX:
                bus[step["row"]] = gather(step)
            elif step["kind"] == layout.KIND_DELAY:
                bus[step["row"]] = self._delay(step, gather(step), frame)
            else:
                dry = np.array([gather(step, 0), gather(step, 1)])
        return np.transpose(dry + self._reverberate(number, dry, frame))

    def _control(self, number: int, events: Records, bus: Floats) -> Floats:
        for _, channel, a, b, c in events.tolist():
            if channel >= CHANNELS:
                bus[layout.ROW_STRIKE + channel - CHANNELS, :3] = a, b, c
            else:
                self.value[channel] = max(self.value[channel], a)
                self.target[channel], self.step[channel] = b, c
        self.value = np.clip(self.target, self.value - self.step, self.value + self.step)
        frame: Floats = self.value.copy()
        frame[:KEYS] = (1 - np.maximum(frame[:KEYS], frame[layout.CHANNEL_SUSTAIN])) ** 3
        for n in range(layout.NOISES):
            start = number * BLOCK + n * layout.NOISE_SAMPLES // layout.NOISES
            noise = self.tables.noise.take(start + np.arange(BLOCK), mode="wrap")
            bus[layout.ROW_NOISE + n] = frame[layout.CHANNEL_NOISE + n] ** 2 * noise
        return frame

    def _delay(self, task: np.void, block: Floats, frame: Floats) -> Floats:
        taps = self.tables.terms[task["first_term"] + task["terms"] :][: task["taps"]].tolist()
        longest = max(late for late, _ in taps)
        if frame[layout.CHANNEL_CLEAR] > 0 or task["row"] not in self.pasts:
            self.pasts[task["row"]] = np.zeros(longest)
        both = np.append(self.pasts[task["row"]], block)
        self.pasts[task["row"]] = both[BLOCK:]
        return np.asarray(sum(weight * both[longest - late :][:BLOCK] for late, weight in taps))

    def _reverberate(self, number: int, dry: Floats, frame: Floats) -> Floats:
        room, count, length = self.room, layout.ROOM_LINES, self.lines.shape[1]
        if not room["length"]:
            return np.zeros_like(dry)
        if frame[layout.CHANNEL_CLEAR] > 0:
            self.lines[:] = 0
        now, line = number * BLOCK + np.arange(BLOCK), np.arange(count)[:, None]
        taps, late = room["taps"].reshape(count, -1), room["delay"][:, None].astype(int)
        heard = (1 - frame[layout.CHANNEL_HUSH]) * sum(
            taps[:, [abs(n)]] * self.lines[line, (now - late + n * int(room["spacing"])) % length]
            for n in range(1 - layout.ROOM_TAPS, layout.ROOM_TAPS)
        )
        hadamard = (-1.0) ** np.bitwise_count(line & line.T)
        self.lines[:, now % length] = hadamard @ heard + room["feed"][:, None] * dry[line[:, 0] % 2]
        return np.asarray(np.array([room["left"], room["right"]]) @ heard)
