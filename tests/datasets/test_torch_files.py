import zipfile

import pytest

from zoo.datasets.torch_files import read_tensors
from zoo.errors import InputError


def test_a_large_pickle_is_told_its_own_limit(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.pth", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/data.pkl", bytes(2**24 + 1))
    with pytest.raises(InputError, match="16 MiB beside its tensors"):
        read_tensors(tmp_path / "a.pth")
