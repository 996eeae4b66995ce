"""Races on global memory and between lanes, and the scopes and orders that prevent them.

The tags `@name` and `@needed` are those of test_reports.py.
"""

import numpy as np
import pytest
from cuda_driver import CHECK, module_text, wait
from test_reports import BARRIER, BULK_LOAD, FIRST, INIT, PAIR, check, draw, either_order

GLOBAL = "global memory"
ONE = "setp.ne.u32 %p0, %lane, 0; @%p0 ret;"
OWN_VALUE = "mad.lo.u32 %r1, %cta, 1024, %t; add.u32 %r1, %r1, 7;"
SHAPES = {"warps": {"threads": 64}, "cluster": PAIR, "grid": {"ctas": 2}}
SCOPES = {"warps": "cta", "cluster": "cluster", "grid": "gpu"}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "other",
    [
        "ld.global.u32 %r2, [%a0];",
        "ld.volatile.global.u8 %h0, [%a0 + 3];",
        "st.global.v4.u32 [%a0], {%r1, %r1, %r1, %r1};",
        "red.global.add.u32 [%a0], 1;",
        "cp.async.ca.shared.global [%s], [%a0], 4; cp.async.wait_all;",
    ],
)
def test_a_store_races_with_any_access(seeded, shape, other):
    body = f"""{ONE} {OWN_VALUE} setp.eq.u32 %p1, %r1, 7; @!%p1 bra OTHER;
        st.global.u32 [%a0], %r1; ret; // @store
    OTHER: {other} // @other"""
    check(seeded, body, either_order(GLOBAL, "store", "other"), **SHAPES[shape])


def test_a_cta_races_with_one_that_has_ended(seeded):
    body = f"""{ONE} setp.eq.u32 %p1, %cta, 0; setp.eq.u32 %p2, %cta, 999;
        @%p1 ld.global.u32 %r1, [%a0 + 8]; // @load
        @%p2 st.global.u32 [%a0 + 8], %cta; // @store"""
    error = "{store}: error: race on global memory, at byte 8 .* by warp 0 of CTA 999 writes"
    check(seeded, body, error, "{load}: note: a load by warp 0 of CTA 0 reads", ctas=1000)


def test_neighbouring_bytes_and_equal_values_do_not_race(seeded):
    body = """mad.lo.u32 %r1, %cta, 64, %t; cvt.u64.u32 %d0, %r1; add.u64 %d0, %d0, %a0;
        ld.global.u8 %r2, [%d0]; st.global.u8 [%d0], %r1;
        st.global.u32 [%a1], 5; ld.global.u32 %r2, [%a1];"""
    assert draw(seeded, body, threads=64, ctas=3)[1] == ""


def test_a_store_of_one_value_by_many_still_races_with_a_reader(seeded):
    body = """setp.eq.u32 %p0, %cta, 0;
        @%p0 st.global.u32 [%a0], 5; // @store
        @!%p0 ld.global.u32 %r1, [%a0]; // @load"""
    check(seeded, body, either_order(GLOBAL, "store", "load"), threads=64, ctas=2)


def test_a_writer_waits_for_every_reader(seeded):
    body = """ld.global.u32 %r1, [%a0]; // @load
        barrier.cluster.arrive; barrier.cluster.wait; // @needed
        bar.sync 0; or.b32 %r2, %cta, %t; setp.eq.u32 %p0, %r2, 0;
        @%p0 st.global.u32 [%a0], 9; // @store"""
    check(seeded, body, either_order(GLOBAL, "store", "load"), threads=256, **PAIR)


def test_checking_off_reports_none(sim):
    sim.set(CHECK, 0)
    assert draw(sim, f"{OWN_VALUE} st.global.u32 [%a0], %r1;", ctas=2)[1] == ""


# ---- Lanes ----

SPACES = {
    "global": ("[%me]", "[%me + 4]", GLOBAL),
    "shared": ("[%r0]", "[%r0 + 4]", "shared memory"),
}


@pytest.mark.parametrize("space", SPACES)
def test_lanes_need_a_warp_barrier(sim, space):
    own, next_lanes, place = SPACES[space]
    body = f"""{FIRST} {OWN_VALUE} setp.lt.u32 %p2, %lane, 31;
        st.{space}.u32 {own}, %r1; // @store
        bar.warp.sync -1; // @FIRST
        @%p2 ld.{space}.u32 %r2, {next_lanes}; // @load
        ld.{space}.u32 %r3, {own};
        bar.warp.sync -1; // @SECOND
        st.{space}.u32 {own}, %lane; // @again"""
    read = f"{{load}}: error: race on {place}.* lane 0 .*\n{{store}}: note: a store by lane 1 "
    check(sim, body.replace("FIRST\n", "needed\n"), read)
    write = f"{{again}}: error: race on {place}.* lane 1 .*\n{{load}}: note: a load by lane 0 "
    check(sim, body.replace("SECOND", "needed"), write)


@pytest.mark.parametrize("space", SPACES)
def test_a_warp_barrier_orders_only_its_members(sim, space):
    own, next_lanes, place = SPACES[space]
    body = f"""{FIRST} st.{space}.u32 {own}, %lane; // @store
        setp.ge.u32 %p2, %lane, 16; @%p2 bra END; bar.warp.sync 0xFFFF;
        setp.lt.u32 %p2, %lane, LAST; @%p2 ld.{space}.u32 %r2, {next_lanes}; // @load
    END:"""
    assert draw(sim, body.replace("LAST", "15"))[1] == ""
    check(sim, body.replace("LAST", "16"), f"{{load}}: error: race on {place}.* lane 15 ")


@pytest.mark.parametrize(("space", "address"), [("global", "%a0"), ("shared", "%s")])
def test_lanes_that_store_different_values(sim, space, address):
    body = f"st.{space}.u32 [{address}], %lane; // @store"
    note = "{store}: note: a store by lane 0 .*no barrier of the warp"
    check(sim, body, f"{{store}}: error: race on .* lane 1 .*\n{note}")


# ---- Flags ----


def message(release, acquire):
    """The first warp of the grid writes, and raises a flag; the second waits, and reads."""
    return f"""{ONE} or.b32 %r1, %cta, %warp; setp.ne.u32 %p1, %r1, 0; @%p1 bra WAIT;
        st.global.u32 [%a1], 5; // @store
        {release} ret;
    WAIT: {acquire.replace("|", "setp.eq.u32 %p2, %r2, 0; @%p2 bra WAIT;")}
        ld.global.u32 %r3, [%a1]; // @load"""


RELEASES = [
    "st.release.{0}.global.u32 [%a0], 1;",
    "red.release.{0}.global.add.u32 [%a0], 1;",
    "fence.acq_rel.{0}; st.volatile.global.u32 [%a0], 1;",
    "fence.sc.{0}; atom.global.add.u32 %r2, [%a0], 1;",
]
ACQUIRES = [
    "ld.acquire.{0}.global.u32 %r2, [%a0]; |",
    "atom.acquire.{0}.global.add.u32 %r2, [%a0], 0; |",
    "ld.relaxed.gpu.global.u32 %r2, [%a0]; | fence.acq_rel.{0};",
    "ld.volatile.global.u32 %r2, [%a0]; | fence.acquire.{0};",
]
UNORDERED = "{load}: error: race on global memory.*\n{store}: note"


@pytest.mark.parametrize("shape", SHAPES)
def test_a_release_and_an_acquire_order_memory(seeded, shape):
    for release in RELEASES:
        for acquire in ACQUIRES:
            body = message(release.format(SCOPES[shape]), acquire.format(SCOPES[shape]))
            assert draw(seeded, body, **SHAPES[shape])[1] == ""


@pytest.mark.parametrize("shape", SHAPES)
def test_a_flag_needs_both_release_and_acquire(seeded, shape):
    relaxed = "st.relaxed.gpu.global.u32 [%a0], 1;"
    for release in relaxed, f"{relaxed} fence.sc.gpu;", f"fence.acquire.gpu; {relaxed}":
        check(seeded, message(release, ACQUIRES[0].format("gpu")), UNORDERED, **SHAPES[shape])
    body = message(RELEASES[0].format("gpu"), "ld.relaxed.gpu.global.u32 %r2, [%a0]; |")
    check(seeded, body, f"{UNORDERED}.* not acquired here", **SHAPES[shape])


@pytest.mark.parametrize(("shape", "scope"), [("cluster", "cta"), ("grid", "cluster")])
def test_a_scope_must_hold_both_sides(seeded, shape, scope):
    for scopes in (scope, "gpu"), ("gpu", scope):
        body = message(RELEASES[2].format(scopes[0]), ACQUIRES[2].format(scopes[1]))
        check(seeded, body, UNORDERED, **SHAPES[shape])
    body = f"red.relaxed.{scope}.global.add.u32 [%a0], 1; // @add"
    check(seeded, body, "{add}: note: .* the scope of one leaves out the other", **SHAPES[shape])


def test_a_release_covers_only_what_came_before_it(seeded):
    body = message(RELEASES[0].format("gpu"), ACQUIRES[0].format("gpu"))
    body = body.replace(" ret;\n", " st.global.u32 [%a1], 6; ret; // @late\n")
    check(seeded, body, either_order(GLOBAL, "late", "load"), ctas=2)


def test_the_last_cta_to_take_a_ticket_sees_all(seeded):
    body = """st.global.u32 [%me + 64], %t; // @store
        fence.sc.gpu;
        bar.sync 0; // @needed
        setp.eq.u32 %p0, %t, 0; mov.u32 %r1, 0; @%p0 atom.global.add.u32 %r1, [%a0], 1;
        setp.ne.u32 %p1, %r1, 11; @%p1 ret; fence.sc.gpu; st.global.u32 [%a0], 0;
        mov.u64 %d0, %a0; add.u64 %d1, %a0, 3072;
    NEXT: ld.global.u32 %r2, [%d0 + 64]; // @load
        add.u64 %d0, %d0, 4; setp.lt.u64 %p2, %d0, %d1; @%p2 bra NEXT;"""
    check(seeded, body, either_order(GLOBAL, "store", "load"), threads=64, ctas=12)


def test_order_passes_along_a_long_chain(sim):
    body = f"""{ONE}
    WAIT: ld.acquire.gpu.global.u32 %r1, [%a0]; setp.ne.u32 %p1, %r1, %cta; @%p1 bra WAIT;
        mad.wide.u32 %d0, %cta, 4, %a1; shr.u32 %r2, %cta, 1; mad.wide.u32 %d1, %r2, 4, %a1;
        ld.global.u32 %r2, [%d1]; add.u32 %r2, %r2, 1; st.global.u32 [%d0], %r2;
        add.u32 %r1, %r1, 1; st.release.gpu.global.u32 [%a0], %r1;"""
    depths = np.zeros(1500, np.uint32)
    sim.launch(module_text(body), np.zeros(1, np.uint32), depths, ctas=len(depths))
    assert depths.tolist() == [1 + i.bit_length() for i in range(len(depths))]


# ---- Barriers between CTAs ----


@pytest.mark.parametrize("space", ["global", "shared::cluster"])
def test_an_mbarrier_between_ctas_needs_the_clusters_scope(seeded, space):
    address = "%a0" if space == "global" else "%r5"
    meet = "barrier.cluster.arrive; barrier.cluster.wait;"

    def body(release, acquire):
        waiting = wait(BARRIER).replace(".shared", f".acquire.{acquire}.shared")
        return f"""{INIT} {meet} mapa.shared::cluster.u32 %r5, %s, 1;
            setp.eq.u32 %p2, %cta, 1; @%p2 bra WAIT;
            @%p0 st.{space}.u32 [{address}], 5; // @store
            @%p0 mbarrier.arrive.release.{release}.shared::cluster.b64 _, [%r5 + 4080]; bra END;
        WAIT: {waiting}
            ld.{space}.u32 %r1, [{address}]; // @load
        END: {meet}"""

    assert draw(seeded, body("cluster", "cluster"), **PAIR)[1] == ""
    for scopes in ("cta", "cluster"), ("cluster", "cta"):
        report = "{load}: error: race on .*\n{store}: note: .* (a CTA's scope|not acquired)"
        check(seeded, body(*scopes), report, **PAIR)


def test_a_relaxed_cluster_barrier_needs_a_fence(seeded):
    body = """st.global.u32 [%me], %t; // @store
        fence.acq_rel.cluster; // @needed
        barrier.cluster.arrive.relaxed; barrier.cluster.wait;
        ld.global.u32 %r1, [%a0]; // @load"""
    check(seeded, body, f"{UNORDERED}.* is relaxed", **PAIR)


# ---- Bulk copies ----

FILLED = f"{FIRST} {OWN_VALUE} st.shared.u32 [%r0], %r1; fence.proxy.async; bar.sync 0; {ONE}"
STORE = "cp.async.bulk.global.shared::cta.bulk_group [%a0], [%s], 128;"
REDUCE = "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%a0], [%s], 128;"
SOURCE_READ = "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"


def test_bulk_stores_race_and_reductions_do_not(seeded):
    body = f"""{FILLED}
        {STORE} // @store
        {SOURCE_READ}"""
    check(seeded, body, either_order(GLOBAL, "store", "store"), ctas=2)
    additions = f"{FILLED} {REDUCE} red.global.add.u32 [%a0], 1; {SOURCE_READ}"
    assert draw(seeded, additions, ctas=3)[1] == ""


@pytest.mark.parametrize("copy", [STORE, REDUCE])
def test_a_bulk_store_is_awaited_until_it_has_written(seeded, copy):
    body = f"""{FILLED}
        {copy} // @store
        {SOURCE_READ}
        cp.async.bulk.wait_group 0; // @needed
        ld.global.u32 %r2, [%a0 + 64]; // @load"""
    check(seeded, body, either_order(GLOBAL, "store", "load"))


def test_a_bulk_loads_source_stays_until_it_has_landed(seeded):
    body = f"""{INIT} {ONE} mbarrier.arrive.expect_tx.shared.b64 _, [{BARRIER}], 2048;
        {BULK_LOAD} [%s], [%a1], 2048, [{BARRIER}]; // @load
        {wait(BARRIER)} // @needed
        st.global.u32 [%a1 + 2044], 5; // @store
        {wait(BARRIER)}"""
    check(seeded, body, either_order(GLOBAL, "store", "load"))


@pytest.mark.parametrize("write", ["st.global.u32", "red.global.add.u32"])
def test_a_bulk_load_of_what_threads_wrote_needs_a_proxy_fence(seeded, write):
    body = f"""{write} [%me], %t; // @store
        fence.proxy.async.global; // @needed
        fence.proxy.async.shared::cta;
        {INIT} {ONE} mbarrier.arrive.expect_tx.shared.b64 _, [{BARRIER}], 2048;
        {BULK_LOAD} [%s], [%a0], 2048, [{BARRIER}]; // @load
        {wait(BARRIER)}"""
    check(seeded, body, "{load}: warning: missing proxy fence on global memory.*\n{store}: note")
