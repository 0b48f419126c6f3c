import shutil

import pytest

from gcnsynth.backends.gcn import contract
from gcnsynth.backends.gcn.build import build


@pytest.fixture
def mutant(tmp_path):
    """Assembles the kernel with one piece of its source replaced."""

    def assemble(target, file, old, new):
        shutil.copytree(contract.FOLDER, tmp_path, dirs_exist_ok=True)
        source = (tmp_path / file).read_text()
        assert source.count(old) == 1
        (tmp_path / file).write_text(source.replace(old, new))
        return build(target, tmp_path)

    return assemble
