"""Messages about files, types and folders name the real cause."""

import os
import pickle
import re
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from small_kernels import AXPY

import tirxc
from harness import EXAMPLES, run_tirxc


@pytest.fixture
def run_axpy(tmp_path):
    (tmp_path / "axpy.tirx").write_text(AXPY)

    def run(*words, **options):
        command = ["run", "axpy.tirx", "--device=sim", "alpha=1", *words]
        return run_tirxc(*command, cwd=tmp_path, **options).stderr

    return run


def test_other_formats_are_named(run_axpy, tmp_path):
    for name, member in [("new.pt", "new/data.pkl"), ("other.zip", "notes.txt")]:
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(member, "")
    (tmp_path / "old.pt").write_bytes(pickle.dumps(0x1950A86A20F9469CFC6C, 2))
    (tmp_path / "x.safetensors").write_bytes((8).to_bytes(8, "little") + b'{"x":{}}')
    np.savez(tmp_path / "x.npz", x=np.ones(4))
    for name, kind in {
        "new.pt": "a PyTorch file",
        "old.pt": "a PyTorch file",
        "other.zip": "a zip archive",
        "x.safetensors": "a safetensors file",
        "x.npz": "a .npz archive",
    }.items():
        assert re.search(rf"it is {kind}.* numpy\.save", run_axpy(f"X={name}", status=1))


@pytest.mark.parametrize(
    ("dtype", "largest", "too_large", "became"),
    [
        ("f16", 65519, -7e4, "infinite"),
        ("f32", 3.4e38, 1e39, "infinite"),
        ("e4m3", 448, 500, "the largest"),
        ("e5m2", 57344, -1e5, "the largest"),
    ],
)
def test_a_value_too_large_for_its_type(run_axpy, tmp_path, dtype, largest, too_large, became):
    x = np.full((8, 64), largest, float)
    x[0, :3] = np.nan, 0.1, np.inf if became == "infinite" else 0
    np.save(tmp_path / "x.npy", x)
    assert "warning" not in run_axpy("X=x.npy", "-D", f"DT={dtype}")
    x[1, :2] = too_large
    np.save(tmp_path / "x.npy", x)
    assert (
        f"x.npy has 2 values too large for {dtype}, the type of 'X': element 64 is {too_large:g}, "
        f"and became {became}"
    ) in run_axpy("X=x.npy", "-D", f"DT={dtype}")


def test_a_wrong_type_names_the_constant_that_sets_it():
    x = np.ones((8, 64), np.float16)
    with pytest.raises(tirxc.ArgumentError, match=r"type f32, which .* with DT defined as f16"):
        tirxc.load(tirxc.emit(AXPY, "module")).axpy(x, x.copy(), 1)
    with pytest.raises(tirxc.ArgumentError, match=r"must have type f32$"):
        tirxc.compile(AXPY.replace("X: DT", "X: f32")).axpy(x, x.copy(), 1)


def test_a_cache_folder_that_cannot_be_made(run_axpy, tmp_path):
    home = tmp_path / "home"
    home.mkdir(0o500)
    if os.access(home, os.W_OK):  # for root, only the kernel's own folders are closed
        home = "/sys"
    log = run_axpy("M=8", "N=64", env={"HOME": home, "XDG_CACHE_HOME": None})
    assert re.search("compile cache in .*: (Permission denied|Read-only|Operation not perm)", log)


def test_the_roofline_places_a_kernel_with_no_mma(tmp_path):
    (tmp_path / "axpy.tirx").write_text(AXPY)
    words = ["axpy.tirx", "-D", "BIAS=1.5", "M=16", "N=64", "alpha=2", "-o", "axpy.svg"]
    report = run_tirxc("report", *words, cwd=tmp_path).stdout
    assert re.search(rf"other float operations +{2 * 16 * 64}\n", report)
    assert "at 0.25 operations a byte" in report
    run_tirxc("report", EXAMPLES / "softmax.tirx", "M=8", "N=1024", "-o", tmp_path / "softmax.svg")
    for name in ("axpy.svg", "softmax.svg"):
        assert len(ElementTree.parse(tmp_path / name).findall("{*}circle")) == 3
