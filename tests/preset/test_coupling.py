"""The solver for a key's strings, against LAPACK."""

import numpy as np
import pytest

from gcnsynth.model.coupling import coupled


@pytest.mark.parametrize("motions", [2, 4, 6])
def test_poles_and_shapes_are_the_eigenvalues_and_vectors(motions):
    generator, count = np.random.default_rng(motions), 500
    widths = 10 ** generator.uniform(-4, 2, (count, 1))
    free = -1 + 3000j + 1j * widths * generator.normal(size=(count, motions))
    load = (1 + 1j * generator.normal(size=count)) * 10 ** generator.uniform(-3, 2, count)
    along = generator.normal(size=(count, motions))
    matrix = free[..., None] * np.eye(motions) - np.einsum("p,pi,pj->pij", load, along, along)
    poles, shapes = coupled(free, load, along)
    assert np.abs(np.linalg.eigvals(matrix)[..., None] - poles[:, None]).min(axis=2).max() < 1e-8
    assert np.abs(matrix @ shapes - shapes * poles[:, None]).max() < 1e-7
    assert np.abs(shapes.transpose(0, 2, 1) @ shapes - np.eye(motions)).max() < 1e-6
