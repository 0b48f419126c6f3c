"""Float audio to integer samples, several times faster than libsndfile converts it."""

import numpy as np
from numpy.typing import NDArray

from gcnsynth.tables import Audio

_DITHER_SEED = 0


class Quantizer:
    """Rounds a stream that stays under full scale, as the limiter's output does.

    The result does not depend on how the stream is cut into chunks. Each is valid until the next
    call. NumPy releases the GIL for all the work.
    """

    def __init__(self, sample_bytes: int) -> None:
        self._bytes = sample_bytes
        self._dither = np.random.default_rng(_DITHER_SEED) if sample_bytes == 2 else None
        self._scratch = np.empty((3, 0), "<i4")

    def integers(self, audio: Audio) -> NDArray[np.int32]:
        """The nearest steps. 16 bits get triangular dither, except in digital silence."""
        samples = audio.reshape(-1)
        if self._scratch.shape[1] < len(samples):
            self._scratch = np.empty((3, len(samples)), "<i4")
        steps = self._scratch[0, : len(samples)].view(np.float32)
        np.multiply(samples, np.float32(2 ** (8 * self._bytes - 1)), out=steps)
        if self._dither:
            halves = self._dither.integers(2**32, size=len(samples), dtype=np.uint32).view("u2")
            noise = np.subtract(halves[::2], halves[1::2], dtype=np.float32)
            noise *= np.float32(2**-16)
            np.add(steps, noise, out=steps, where=samples != 0)
        whole = self._scratch[1, : len(samples)]
        np.copyto(whole, np.rint(steps, out=steps), casting="unsafe")
        return whole

    def raw(self, audio: Audio) -> memoryview:
        """The little-endian bytes that a WAV file holds."""
        if self._bytes == 4:
            return np.ascontiguousarray(audio, "<f4").reshape(-1).view(np.uint8).data
        whole = self.integers(audio)
        if self._bytes == 2:
            return whole.astype("<i2").view(np.uint8).data
        # Words stored three bytes apart are far quicker than single bytes. Each word's spare byte
        # is made the next word's first, so the order of the overlapping stores does not matter.
        following, packed = self._scratch[0, : len(whole) - 1], self._scratch[2].view(np.uint8)
        np.left_shift(whole[1:], 24, out=following)
        whole &= 0xFFFFFF
        whole[:-1] |= following
        np.copyto(np.ndarray(len(whole), "<i4", packed, strides=(3,)), whole)
        return memoryview(packed.data)[: 3 * len(whole)]
