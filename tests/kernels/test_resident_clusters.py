"""`resident_clusters` is how many clusters run at once, and persistent grids are sized by it."""

import numpy as np
import pytest

import tirxc
from harness import run_tirxc

MEET = """
    from std.schedule import persistent_grid

    @kernel
    def meet(Seen: i32[4], *, CLUSTER=4, PERSISTENT=False):
        grid = persistent_grid(800, 1, CLUSTER) if PERSISTENT else resident_clusters * CLUSTER
        launch(grid=grid, cluster=CLUSTER, warps=1)
        arrived = workspace(i32[1], zeroed=True)
        ballast = shared(i32[50000])  # one CTA an SM
        with one(thread):
            ballast[cta_id()] = 0
            seen: i32 = atomic_add(arrived[0], 1) + ballast[cta_id()]
            while seen < cta_count():
                seen = atomic_add(arrived[0], 0)
            if cta_id() == 0:
                Seen[0] = seen
                Seen[1] = resident_clusters
                Seen[2] = sm_count
"""


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize(("cluster", "ctas"), [(1, 132), (2, 132), (4, 120), (8, 120)])
def test_all_that_fit_meet(device, cluster, ctas, persistent):
    kernel = device.compile(MEET, {"CLUSTER": cluster, "PERSISTENT": persistent}).meet
    seen = np.zeros(4, np.int32)
    device.run(kernel, seen, sms=132)
    met, clusters, sms, _ = seen
    assert met == clusters * cluster
    if device.is_gpu:  # its GPCs differ from card to card
        assert sms == met if cluster == 1 else sms // 2 < met <= sms
    else:
        assert (met, sms) == (ctas, 132)


def test_a_persistent_grid_has_at_most_one_cta_an_sm(device):
    source = """
        from std.schedule import persistent_grid

        @kernel
        def count(Y: i32[4]):
            launch(grid=persistent_grid(800, 1), warps=1)
            if cta_id() == 0:
                Y[0], Y[1], Y[2] = cta_count(), sm_count, resident_clusters
    """
    y = np.zeros(4, np.int32)
    device.run(device.compile(source).count, y)
    assert y[0] == y[1] < y[2]


def test_the_simulator_holds_no_more_than_it_says(simulator):
    """Each CTA stays a while, so only one that had to wait for room finds that another has left."""
    source = """
        @kernel
        def crowd(Late: i32[132]):
            launch(grid=132, cluster=4, warps=1)
            counts = workspace(i32[2], zeroed=True)
            ballast = shared(i32[50000])
            with one(thread):
                ballast[cta_id()] = 0
                Late[cta_id()] = min(atomic_add(counts[1], 0), 1)
                atomic_add(counts[0], 1)
                for _ in range(300 + ballast[cta_id()]):
                    Late[cta_id()] += 0 * atomic_add(counts[0], 0)
                atomic_add(counts[1], 1)
    """
    late = np.zeros(132, np.int32)
    simulator.run(simulator.compile(source).crowd, late, sms=132)
    assert late.tolist() == [0] * 120 + [1] * 12


MUST_FIT = """\
@kernel
def must_fit(Y: i32[4], clusters: i32):
    launch(grid=(resident_clusters + clusters) * 4, cluster=4, warps=1, resident=True)
    ballast = shared(i32[50000])
    with one(thread):
        ballast[cta_id()] = 1
        atomic_add(Y[0], ballast[cta_id()])
"""


def test_a_grid_that_must_be_resident_and_cannot_is_refused(device):
    kernel, y = device.compile(MUST_FIT).must_fit, np.zeros(4, np.int32)
    device.run(kernel, y, 0, sms=132)
    fitting = y[0]
    message = (
        rf"has {fitting + 4} CTAs .* hold {fitting} in clusters of 4; .*resident_clusters \* 4"
    )
    with pytest.raises(tirxc.ArgumentError, match=message):
        device.run(kernel, y, 1, sms=132)
    assert y[0] == fitting > 0


def test_the_report_and_the_header_say_so(tmp_path):
    path = tmp_path / "must_fit.tirx"
    path.write_text(MUST_FIT)
    assert "CTAs wait for each other" in run_tirxc("report", path).stdout
    assert "CTAs wait for each other" in run_tirxc(path, "--emit", "header").stdout
