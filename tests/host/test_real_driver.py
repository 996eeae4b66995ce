"""What only a real driver shows: forks, short-lived streams, managed memory and refusals."""

import ctypes
import sys

import numpy as np
import pytest
from small_kernels import AXPY

import tirxc
from harness import BUILD_DIR, ROOT, gpu_arch, run

pytestmark = pytest.mark.gpu

FORK = f"""
import os, numpy, tirxc
axpy = tirxc.compile({AXPY!r}).axpy
x, y = numpy.ones((8, 64), "f"), numpy.zeros((8, 64), "f")
axpy(x, y, 1.0)
if os.fork() == 0:
    tirxc.Gpu().run(axpy, x, y, 3.0)
    print(*axpy.archs, y.mean(), flush=True)
    os._exit(0)
os.wait()
"""
JUNK_PTXAS = """\
#!/bin/sh
if [ "$1" = --version ]; then echo "Cuda compilation tools, release 13.0, V13.0.88"; exit; fi
while [ "$1" != -o ]; do shift; done
echo "this is no cubin" > "$2"
"""
# Each launch marks its workspace, lingers, and reads the mark back.
MARK = """\
@kernel
def mark(Y: i32[4], value: i32):
    launch(grid=1, warps=1)
    marks = workspace(i32[1 << 22])
    with one(thread):
        marks[0] = value
        least: i32 = value
        most: i32 = value
        for _ in range(2000):
            seen = atomic_add(marks[0], 0)
            least, most = min(least, seen), max(most, seen)
        Y[0], Y[1] = least, most
"""


def test_a_child_forked_after_compiling_can_use_the_gpu():
    done = run(sys.executable, "-c", FORK, env={"PYTHONPATH": BUILD_DIR / "python"})
    assert done.stdout == f"{gpu_arch()} 3.0\n", done.stderr


def test_streams_that_go_while_their_work_is_in_flight():
    torch = pytest.importorskip("torch")
    cuda, mark = ctypes.CDLL("libcuda.so.1"), tirxc.compile(MARK).mark
    y = torch.zeros(300, 4, dtype=torch.int32, device="cuda")
    mark(y[0], 0)
    torch.cuda.synchronize()
    free = torch.cuda.mem_get_info()[0]
    for i in range(len(y)):
        stream = ctypes.c_void_p()
        assert cuda.cuStreamCreate(ctypes.byref(stream), 1) == 0
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.value)):
            mark(y[i], i)
        assert cuda.cuStreamDestroy_v2(stream) == 0
    torch.cuda.synchronize()
    assert y[:, :2].tolist() == [[i, i] for i in range(len(y))]
    assert free - torch.cuda.mem_get_info()[0] < 32 * 16 << 20  # a block for each would be 300


def test_managed_memory():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        x, y = cupy.ones((8, 64), "f"), cupy.zeros((8, 64), "f")
    plain, axpy = cupy.zeros((8, 64), "f"), tirxc.compile(AXPY).axpy
    axpy(x, y, 2.0)
    axpy(y, plain, 3.0)
    assert (plain == 6).all()


def test_a_refused_cubin_runs_as_ptx(tmp_path, monkeypatch):
    (tmp_path / "ptxas").write_text(JUNK_PTXAS)
    (tmp_path / "ptxas").chmod(0o755)
    monkeypatch.setenv("TIRX_PTXAS", str(tmp_path / "ptxas"))
    x, y = np.ones((8, 64), "f"), np.zeros((8, 64), "f")
    tirxc.Gpu().run(tirxc.compile(AXPY, cache=False).axpy, x, y, 3.0)
    assert (y == 3).all()


def test_the_count_of_resident_clusters_inside_a_graph():
    torch = pytest.importorskip("torch")
    y = torch.zeros(4, dtype=torch.int32, device="cuda")
    census = tirxc.compile(ROOT / "tests/compatibility/stored/format2.tirx").census
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        census(y)
    graph.replay()
    assert y[0] == 4 * y[1] > 0
