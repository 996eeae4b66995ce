"""Each kind of report, drawn by a small faulty kernel, with its lines.

A line that ends in `// @name` is called {name} in the expected report. A line that ends in
`// @needed` is what makes the kernel right: with it the kernel is clean, and without it faulty.
"""

import re

import numpy as np
import pytest
from cuda_driver import (
    CHECK,
    STEPS,
    DriverError,
    line_of,
    module_text,
    registers,
    tcgen05_mma,
    wait,
)

FIRST = "setp.eq.u32 %p0, %t, 0; setp.eq.u32 %p1, %warp, 0; mad.lo.u32 %r0, %lane, 4, %s;"
BARRIER = "%s + 4080"
INIT = f"{FIRST} @%p0 mbarrier.init.shared.b64 [{BARRIER}], 1; bar.sync 0;"
BULK_LOAD = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
LOAD = f"{BULK_LOAD} [%s], [%a1], 2048, [{BARRIER}];"
EXPECT = f"mbarrier.arrive.expect_tx.shared.b64 _, [{BARRIER}], 2048;"
LOADED = f"{INIT} @%p0 {EXPECT} @%p0 {LOAD} {wait(BARRIER)}"
STORE = "cp.async.bulk.global.shared::cta.bulk_group [%a0], [%s], 128;"
USE = "st.global.u32 [%me], %r1;"
PAIR = {"directives": ".reqnctapercluster 2", "ctas": 2}


def draw(sim, body, arch="sm_90a", preamble="", directives="", **shape):
    """The kernel's text and all that the simulator says of it."""
    text = module_text(body, arch, preamble, directives)
    sim.warnings.clear()
    try:
        sim.launch(text, np.zeros(1024, np.uint32), np.ones(1024, np.uint32), 4096, **shape)
    except DriverError as error:
        return text, "".join(sim.warnings) + error.report
    assert not any(": error: " in warning for warning in sim.warnings)
    return text, "".join(sim.warnings)


def check(sim, body, *expected, **options):
    """Each expected pattern must match from the start of a line of the report."""
    if "@needed" in body:
        assert draw(sim, body, **options)[1] == ""
    text, report = draw(sim, re.sub(".*@needed", "", body), **options)
    for pattern in expected:
        pattern = re.sub(r"\{(\w+)\}", lambda tag: f"k.ptx:{line_of(text, tag[1])}:1", pattern)
        assert re.search(f"^(?:{pattern})", report, re.MULTILINE), f"no {pattern} in\n{report}"


def either_order(place, first, second):
    """Two warps' accesses race, and the scheduler decides which is reported at the other."""
    one, other = f"{{{first}}}", f"{{{second}}}"
    orders = (one, other), (other, one)
    return "|".join(f"{a}: error: race on {place}.*\n{b}: note" for a, b in orders)


# ---- Deadlocks ----


def test_deadlock_names_the_missing_arrivals_and_bytes(seeded):
    body = f"""{INIT}
        @%p0 {EXPECT}
        @%p0 {LOAD} // @needed
        {wait(BARRIER)} // @wait"""
    check(
        seeded,
        body,
        r"{wait}: error: deadlock in warps 0-1 of CTA 0: waiting on the mbarrier at shared byte "
        r"4080 for phase 0 \(parity 0\), which lacks 0 of 1 arrivals and 2048 bytes",
        threads=64,
    )


def test_deadlock_names_everyone_who_waits(seeded):
    body = f"""{INIT} @%p1 bra OTHER;
        @!%p1 bar.sync 3, 64; ret; // @named
    OTHER: {wait(BARRIER)} // @wait"""
    check(
        seeded,
        body,
        "{wait}: error: deadlock in warp 0 of CTA 0: .* lacks 1 of 1 arrivals",
        "{named}: note: warp 1 of CTA 0: waiting at named barrier 3, which 32 of its 64 threads",
        threads=64,
    )


def test_deadlock_leads_with_the_warp_that_holds_up_the_clusters_barrier(seeded):
    body = f"""{INIT} setp.eq.u32 %p2, %cta, 0; @%p2 bra MEET;
        {wait(BARRIER)} // @stuck
    MEET: barrier.cluster.arrive; barrier.cluster.wait; // @meet"""
    cause = "{stuck}: error: deadlock in warp 0 of CTA 1"
    check(seeded, body, cause, "{meet}: note: .* cluster's barrier, for warp 0 of CTA 1", **PAIR)


def test_deadlock_of_a_spin_loop(seeded):
    body = """
    SPIN: ld.acquire.gpu.global.u32 %r1, [%a0]; // @poll
        setp.eq.u32 %p0, %r1, 0; @%p0 bra SPIN;"""
    check(
        seeded,
        body,
        "{poll}: error: deadlock .* polling",
        r"note: \d+ CTAs have not started",
        ctas=200,
    )


def test_register_request_that_cannot_be_met(seeded):
    body = """setp.lt.u32 %p0, %t, 128; @%p0 bra SMALL;
        setmaxnreg.inc.sync.aligned.u32 240; ret; // @grow
    SMALL: setmaxnreg.dec.sync.aligned.u32 {};"""
    options = {"threads": 384, "directives": ".reqntid 384 .minnctapersm 1"}
    assert draw(seeded, body.format(24), **options)[1] == ""
    report = "{grow}: error: deadlock .* registers .* asks for 240, .* 12 warps x 168 = 2016"
    check(seeded, body.format(40), report, **options)


def test_endless_loop(sim):
    body = """mov.u32 %r1, 0;
    LOOP: add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 5000; @%p0 bra LOOP; // @loop"""
    sim.set(STEPS, 10_000)
    check(sim, body, "{loop}: error: this loop may never end: .* 10000 .*TIRX_SIM_STEPS")
    sim.set(STEPS, 20_000)
    assert draw(sim, body)[1] == ""


def test_too_many_arrivals(seeded):
    body = f"""{INIT}
        {EXPECT} // @arrive"""
    check(seeded, body, "{arrive}: error: too many arrivals on the mbarrier at shared byte 4080")


def test_too_few_bytes_expected(seeded):
    body = f"""{INIT}
        @%p0 mbarrier.expect_tx.shared.b64 [{BARRIER}], 1024; // @needed
        setp.lt.u32 %p2, %t, 2; mad.lo.u32 %r1, %t, 1024, %s;
        @%p0 {EXPECT.replace("2048", "1024")}
        @%p2 {BULK_LOAD} [%r1], [%a1], 1024, [{BARRIER}]; // @load
        {wait(BARRIER)}"""
    check(seeded, body, "{load}: error: too few bytes expected: .* phase 0 .* have 1024 bytes")


def test_more_arrive_than_the_barrier_counts(seeded):
    body = f"""{FIRST} mov.u32 %r1, 31;
        mov.u32 %r1, 32; // @needed
        @%p0 mbarrier.init.shared.b64 [{BARRIER}], %r1; bar.sync 0;
        mbarrier.arrive.shared.b64 _, [{BARRIER}]; // @arrive
        {wait(BARRIER)}"""
    check(seeded, body, "{arrive}: warning: arrival before a wait: .* phase 1, .* count of 31")


def test_a_wait_that_nothing_orders_before_the_next_phase(seeded):
    """The signaller dawdles, so that the wait is in time by luck."""
    arrive = f"@%p0 mbarrier.arrive.shared.b64 _, [{BARRIER}];"
    body = f"""{INIT} {arrive} @%p1 bra SEEN;
        {wait(BARRIER)} // @wait
    SEEN: {"nanosleep.u32 1; " * 50} @!%p1 bra MEET; {"nanosleep.u32 1; " * 50}
    MEET:
        bar.sync 0; // @needed
        {arrive} // @again"""
    report = "{wait}: warning: a wait may miss its phase: warp 1 .* if phase 1 ended"
    check(seeded, body, report, "{again}: note: an arrival by warp 0", threads=64)


def test_the_cta_of_a_request_that_failed(seeded):
    body = f"""{INIT} @%p0 {EXPECT.replace("2048", "16")}
        @%p0 clusterlaunchcontrol.try_cancel.async.mbarrier::complete_tx::bytes.shared::cta.b128
            [%s], [{BARRIER}];
        {wait(BARRIER)} ld.shared.b128 %q0, [%s]; mov.pred %p2, 1;
        clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p2, %q0; // @needed
        @%p2 clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %r1, %q0; // @query"""
    check(seeded, body, "{query}: error: get_first_ctaid .* cancelled no cluster", arch="sm_100a")


def test_barrier_that_was_not_initialised(seeded):
    check(seeded, f"{wait(BARRIER)} // @wait", "{wait}: error: a wait uses .* not initialised")


# ---- Races on shared memory ----


def test_read_without_a_barrier(seeded):
    body = f"""{FIRST}
        @%p1 st.shared.u32 [%r0], %t; // @write
        bar.sync 0; // @needed
        @!%p1 ld.shared.u32 %r1, [%r0]; @!%p1 {USE} // @read"""
    check(seeded, body, either_order("shared memory at byte 0", "write", "read"), threads=64)


def test_overwrite_without_a_barrier(seeded):
    body = f"""{FIRST} @%p1 st.shared.u32 [%r0], 1; bar.sync 0;
        @!%p1 ld.shared.u32 %r1, [%r0]; // @read
        bar.sync 0; // @needed
        @%p1 st.shared.u32 [%r0], 1; // @write"""
    check(seeded, body, either_order("shared memory", "write", "read"), threads=64)


def test_neighbouring_bytes_and_equal_stores_do_not_race(seeded):
    body = f"""{FIRST} add.u32 %r0, %r0, %warp; st.shared.u8 [%r0], %t;
        st.shared.u32 [%s + 512], 5; ld.shared.u32 %r1, [%s + 512]; {USE}"""
    assert draw(seeded, body, threads=128)[1] == ""


def test_read_of_a_copy_in_flight(seeded):
    body = f"""{INIT} @%p0 {EXPECT}
        @%p0 {LOAD} // @copy
        {wait(BARRIER)} // @needed
        ld.shared.u32 %r1, [%r0]; {USE} // @read"""
    check(
        seeded,
        body,
        "{read}: error: race on shared memory at byte 0: a load by warp 0 of CTA 0 reads it",
        "{copy}: note: a bulk copy by warp 0 of CTA 0 writes it, and nothing here has waited",
    )


def test_cp_async_awaited_one_group_short(seeded):
    body = f"""{FIRST}
        cp.async.ca.shared.global [%r0], [%a1], 4; cp.async.commit_group; // @copy
        cp.async.wait_group 1;
        cp.async.wait_group 0; // @needed
        ld.shared.u32 %r1, [%r0]; {USE} // @read"""
    check(seeded, body, "{read}: error: race", "{copy}: note: a cp.async")


def test_source_of_a_store_reused_one_group_early(seeded):
    body = f"""{LOADED}
        @%p0 {STORE} cp.async.bulk.commit_group; // @copy
        cp.async.bulk.wait_group.read 1;
        cp.async.bulk.wait_group.read 0; // @needed
        st.shared.u32 [%r0], %t; // @write"""
    check(seeded, body, "{write}: error: race", "{copy}: note: a bulk store .* reads it")


def test_store_in_flight_at_exit(seeded):
    body = f"""{LOADED}
        @%p0 {STORE} cp.async.bulk.commit_group; // @copy
        cp.async.bulk.wait_group.read 0; // @needed"""
    check(seeded, body, "{copy}: warning: missing wait: a bulk store")


def test_missing_proxy_fence(seeded):
    body = f"""{FIRST} @%p1 bra MEET;
        st.shared.u32 [%r0], %t; // @write
        fence.proxy.async; // @needed
    MEET: bar.sync 0;
        @%p0 {STORE} cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; // @copy"""
    check(
        seeded,
        body,
        "{copy}: error: missing proxy fence on shared memory at byte 0",
        "{write}: note: a store by warp 1 .* no fence.proxy.async",
        threads=64,
    )


def test_a_proxy_fence_may_follow_the_barrier_but_not_precede_the_store(seeded):
    body = f"""{FIRST} fence.proxy.async; @!%p1 st.shared.u32 [%r0], %t; bar.sync 0;
        @%p0 fence.proxy.async; // @needed
        @%p0 {STORE} cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; // @copy"""
    check(seeded, body, "{copy}: error: missing proxy fence", threads=64)


def test_missing_proxy_fence_before_an_overwrite_is_a_warning(seeded):
    body = f"""{LOADED}
        ld.shared.u32 %r1, [%r0]; // @read
        fence.proxy.async; // @needed
        bar.sync 0; @%p0 {EXPECT} @%p0 {LOAD} {wait(BARRIER, 1)} // @copy"""
    check(seeded, body, "{copy}: warning: missing proxy fence", "{read}: note: a load")


def test_exit_while_the_peer_needs_the_cta(seeded):
    body = f"""{FIRST} st.shared.u32 [%r0], %t; barrier.cluster.arrive; barrier.cluster.wait;
        mapa.shared::cluster.u32 %r0, %r0, 0; ld.shared::cluster.u32 %r1, [%r0]; // @read
        barrier.cluster.arrive; barrier.cluster.wait; // @needed"""
    check(
        seeded,
        body,
        "{read}: error: CTA 0 exits while its peer still needs it: a load by warp 0 of CTA 1",
        "{end}: note: CTA 0 exits here",
        **PAIR,
    )


# ---- wgmma ----

ACCUMULATOR = registers(4, 4)
DESCRIPTOR = 64 | 8 << 16 | 16 << 32
WGMMA = f"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {ACCUMULATOR}"
FROM_SHARED = (
    f"{WGMMA}, {DESCRIPTOR}, {DESCRIPTOR}, 0, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;"
)
FENCE, AWAIT = "wgmma.fence.sync.aligned;", "wgmma.wait_group.sync.aligned 0;"


def test_accumulator_read_before_its_wait(seeded):
    body = f"""{LOADED} {FENCE}
        {FROM_SHARED} mov.b32 %r1, %r5; // @mma
        {AWAIT} // @needed
        {USE} // @read"""
    reports = (
        "{read}: error: accumulator touched before its wait",
        "{mma}: note: this MMA writes it",
    )
    check(seeded, body, *reports, threads=128)


def test_register_operand_overwritten_before_its_wait(seeded):
    body = f"""{LOADED} {FENCE}
        {WGMMA}, {registers(8, 4)}, {DESCRIPTOR}, 0, 1, 1, 0; // @mma
        wgmma.commit_group.sync.aligned;
        {AWAIT} // @needed
        add.u32 %r9, %t, 1; // @write"""
    reports = (
        "{write}: error: MMA operand touched before its wait",
        "{mma}: note: this MMA reads it",
    )
    check(seeded, body, *reports, threads=128)


def test_shared_operand_overwritten_before_its_wait(seeded):
    body = f"""{LOADED} {FENCE}
        {FROM_SHARED} // @mma
        {AWAIT} // @needed
        bar.sync 0; @%p1 st.shared.u32 [%r0], %t; // @write"""
    check(seeded, body, "{write}: error: race", "{mma}: note: an MMA .* reads it", threads=128)


def test_missing_wgmma_fences(seeded):
    body = f"""{LOADED}
        {FENCE} // @needed
        {FROM_SHARED} {AWAIT} // @mma"""
    check(seeded, body, "{mma}: error: missing wgmma.fence", threads=128)
    body = f"""{LOADED} {FENCE}
        add.u32 %r4, %t, 1; // @write
        {FENCE} // @needed
        {FROM_SHARED} {AWAIT} // @mma"""
    check(seeded, body, "{mma}: warning: missing wgmma.fence", "{write}: note", threads=128)


def test_warpgroup_that_is_not_whole(seeded):
    body = f"""{LOADED} @%p1 ret; {FENCE}
        {FROM_SHARED} {AWAIT} // @mma"""
    report = "{mma}: error: deadlock in warps 1-3 .* an MMA is not reached by warp 0"
    check(seeded, body, report, threads=128)


# ---- TMEM ----

BLACKWELL = {"arch": "sm_100a", "threads": 128}
BEFORE, AFTER = "tcgen05.fence::before_thread_sync;", "tcgen05.fence::after_thread_sync;"
ALLOCATE = f"""{LOADED} @%p0 mbarrier.init.shared.b64 [%s + 4088], 1;
    @%p1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s + 4000], 64; // @allocate
    bar.sync 0; {AFTER} ld.shared.u32 %r2, [%s + 4000];
    shl.b32 %r3, %warp, 21; add.u32 %r3, %r3, %r2;"""
FREE = f"{BEFORE} bar.sync 0; {AFTER} @%p1 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r2, 64;"
SHAPE = 0x10 | 1 << 17 | 4 << 24  # f16 into f32, 64 x 8
TILE = DESCRIPTOR | 1 << 46
COMMIT = "@%p0 tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%s + 4088];"
READ = "tcgen05.ld.sync.aligned.16x64b.x1.b32 {%r1}, [%r3];"
WAIT_READ = "tcgen05.wait::ld.sync.aligned;"


def multiply(d="%r2", a=TILE, shape=SHAPE, accumulates=0):
    return tcgen05_mma("cta_group::1.kind::f16", d, a, TILE, shape, accumulates, guard="@%p0")


def test_tmem_read_before_its_mma_is_awaited(seeded):
    body = f"""{ALLOCATE}
        {multiply()} {COMMIT} bar.sync 0; // @mma
        {wait("%s + 4088")} // @needed
        {AFTER} {READ} {WAIT_READ} {USE} {FREE} // @read"""
    reports = "{read}: error: race on TMEM at column 0: a TMEM load", "{mma}: note: an MMA"
    check(seeded, body, *reports, **BLACKWELL)


def test_tmem_overwritten_before_its_load_is_awaited(seeded):
    body = f"""{ALLOCATE} {multiply()} {COMMIT} {wait("%s + 4088")} {AFTER}
        {READ} // @read
        {WAIT_READ} // @needed
        {BEFORE} bar.sync 0; {AFTER} {multiply()} {COMMIT} {wait("%s + 4088", 1)} {FREE} // @mma"""
    check(
        seeded, body, "{mma}: error: race on TMEM", "{read}: note: .* no tcgen05.wait", **BLACKWELL
    )


def test_an_mmas_result_is_not_ready_as_an_operand(seeded):
    body = f"""{ALLOCATE}
        {multiply()} {COMMIT} // @first
        {wait("%s + 4088")} {AFTER} bar.sync 0; // @needed
        {multiply("%r2 + 32", "[%r2]")} {COMMIT} {wait("%s + 4088", 1)} {FREE} // @second"""
    check(seeded, body, "{second}: error: race on TMEM", "{first}: note: an MMA", **BLACKWELL)


def test_missing_tcgen05_fences_are_warnings(seeded):
    body = f"""{ALLOCATE} {multiply()} {COMMIT} {wait("%s + 4088")}
        {AFTER} // @needed
        {READ} {WAIT_READ} {FREE} // @read"""
    check(
        seeded, body, "{read}: warning: missing tcgen05 fence.*\n.*after_thread_sync", **BLACKWELL
    )
    body = f"""{ALLOCATE} {READ} {WAIT_READ}
        {BEFORE} // @needed
        {FREE.removeprefix(BEFORE)} // @free"""
    check(
        seeded, body, "{free}: warning: missing tcgen05 fence.*\n.*before_thread_sync", **BLACKWELL
    )


def test_tmem_lanes_out_of_reach(seeded):
    body = f"""{ALLOCATE} setp.eq.u32 %p2, %warp, 2; @%p2 add.u32 %r3, %r3, {24 << 16};
        {READ} {WAIT_READ} {FREE} // @read"""
    report = "{read}: error: TMEM lanes out of reach: .* 88 to 103, but this warp has lanes 64 to"
    check(seeded, body, report, **BLACKWELL)


def test_tmem_columns_that_are_not_allocated(seeded):
    body = f"""{ALLOCATE} add.u32 %r3, %r3, 63;
        {READ} {WAIT_READ} {FREE} // @read"""
    check(
        seeded, body, "{read}: error: out of bounds: a TMEM load reaches TMEM columns", **BLACKWELL
    )


def test_a_pair_releases_tmem_on_both_sides_of_a_barrier(seeded):
    meet = "barrier.cluster.arrive; barrier.cluster.wait;"
    release = "tcgen05.dealloc.cta_group::2.sync.aligned.b32 %r2, 32;"
    body = f"""tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [%s], 32;
        ld.shared.u32 %r2, [%s]; setp.eq.u32 %p2, %cta, 1;
        mov.pred %p2, 0; // @needed
        @%p2 {release} // @early
        {meet} @!%p2 {release}"""
    report = "{early}: error: deadlock .* at a TMEM release, .* which CTA 0 has not reached"
    check(seeded, body, report, arch="sm_100a", **PAIR)


def test_tmem_not_released(seeded):
    body = f"""{ALLOCATE}
        {FREE} // @needed"""
    check(
        seeded,
        body,
        "{end}: error: TMEM not released: .* 64 columns",
        "{allocate}: note",
        **BLACKWELL,
    )


@pytest.mark.parametrize(
    ("operands", "rule"),
    [
        ({"shape": SHAPE + (1 << 24)}, "M must be 64 or 128"),
        ({"shape": SHAPE | 3 << 7}, "its types do not belong to this kind"),
        ({"a": DESCRIPTOR}, "bits 46 to 48 must hold 1"),
    ],
)
def test_bad_descriptors(sim, operands, rule):
    body = f"{ALLOCATE}\n{multiply(**operands)} // @mma"
    check(sim, body, f"{{mma}}: error: an MMA has the bad .*: {rule}", **BLACKWELL)


# ---- Memory that nothing wrote ----


@pytest.mark.parametrize(
    ("load", "place"),
    [
        ("ld.shared.u32 %r4, [%r0 + 2048];", "shared memory at byte 2[01]"),
        ("ld.global.u32 %r4, [%a2 + 8];", "byte 8 of a global allocation of 4096 bytes"),
        ("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r4}, [%r3 + 8];", "TMEM at column 8"),
    ],
)
def test_uninitialised_value_is_reported_when_used(seeded, load, place):
    body = f"""{ALLOCATE} setp.eq.u32 %p2, %t, 999;
        {load} {WAIT_READ} // @read
        add.u32 %r1, %r4, 1;
        selp.u32 %r1, %r1, 0, %p2; // @needed
        {USE} {FREE} // @use"""
    reports = (
        f"{{read}}: error: uninitialised read: .* reads {place}",
        "{use}: note: the value is used",
    )
    check(seeded, body, *reports, **BLACKWELL)


def test_mma_adds_to_an_uninitialised_accumulator(seeded):
    body = f"""{ALLOCATE}
        {multiply()} // @needed
        {multiply(accumulates=1)} {COMMIT} {wait("%s + 4088")} {FREE} // @mma"""
    check(seeded, body, "{mma}: error: uninitialised read: an MMA .* TMEM at column 0", **BLACKWELL)


# ---- Addresses and collectives ----


@pytest.mark.parametrize(
    ("access", "report"),
    [
        (
            "st.global.u32 [%a0 + 4096], 1;",
            "out of bounds: a store writes .* byte 4096 of an allocation of 4096",
        ),
        (
            "ld.global.u32 %r1, [%a0 + -4];",
            "out of bounds: a load reads .* byte -4 of an allocation",
        ),
        ("ld.u32 %r1, [%a3];", "out of bounds: .* address 0x0, far from any allocation"),
        (
            "st.shared.u32 [%s + 4096], 1;",
            "out of bounds: .* byte 4096 of shared memory, which has 4096",
        ),
        ("ld.local.u32 %r1, [0];", "out of bounds: .* local memory"),
        ("ld.global.v2.u32 {%r1, %r2}, [%a0 + 4];", "misaligned access: .* global address .* of 8"),
        ("st.shared.u32 [%s + 2], 1;", "misaligned access: .* shared address .* of 4"),
        (
            "mapa.shared::cluster.u32 %r1, %s, 1; st.shared::cluster.u32 [%r1], 1;",
            "out of bounds: .* rank 1",
        ),
        ("trap;", "lane 0 ran a trap"),
    ],
)
def test_bad_accesses(sim, access, report):
    sim.set(CHECK, 0)  # these guard the host's memory, so they stay on
    check(sim, f"{access} // @access", f"{{access}}: error: {report}")


def test_barrier_that_half_a_warp_skips(seeded):
    body = """setp.lt.u32 %p0, %lane, 16;
        @%p0 bar.sync 1; // @some
        bar.sync 0; // @rest"""
    reports = "{some}: error: not all its threads reach a barrier: lanes 0x0000ffff", "{rest}: note"
    check(seeded, body, *reports)


def test_shuffle_whose_members_are_elsewhere(seeded):
    body = """setp.lt.u32 %p0, %lane, 8; @!%p0 bra SKIP;
        shfl.sync.bfly.b32 %r1, %t, 1, 31, -1; // @shuffle
    SKIP: bar.sync 0;"""
    check(
        seeded,
        body,
        "{shuffle}: (error: not all its threads reach|note: .* wait here, at) a shuffle",
    )


def test_matrix_load_after_some_lanes_exit(seeded):
    body = """setp.gt.u32 %p0, %lane, 7; @%p0 ret;
        ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%s]; // @load"""
    check(seeded, body, "{load}: error: not all its threads reach", "{load}: note: .* have exited")


# ---- The author's terms ----

NOTES = """
// tirx.kernel k
// tirx.role load 0 1
// tirx.role math 1 1
// tirx.shared a 0 2048 4
// tirx.barrier ring.full 4072 2
.file 1 "g\\303\\251mm.tirx"
"""


def test_reports_use_the_compilers_notes_and_lines(seeded):
    body = f"""{INIT} @%p0 {EXPECT}
        .loc 1 20 9
        @%p0 {LOAD} bar.sync 0;
        .loc 1 31 5
        @!%p1 ld.shared.u32 %r1, [%r0 + 1024];"""
    assert draw(seeded, body, preamble=NOTES, threads=64)[1] == (
        "gémm.tirx:31:5: error: race on shared buffer a, stage 2: a load by role math (warp 1 of "
        "CTA 0) reads it\n"
        "gémm.tirx:20:9: note: a bulk copy by role load (warp 0 of CTA 0) writes it, and nothing "
        "here has waited for that to finish\n"
    )
    body = f"{INIT} @%p1 ret;\n.loc 1 7 3\n{wait(BARRIER)}"
    assert draw(seeded, body, preamble=NOTES, threads=64)[1] == (
        "gémm.tirx:7:3: error: deadlock in role math (warp 1 of CTA 0): waiting on barrier "
        "ring.full[1] for phase 0 (parity 0), which lacks 1 of 1 arrivals\n"
    )


def test_checking_can_be_turned_off(sim):
    body = f"{FIRST} st.shared.u32 [%r0], %t; ld.shared.u32 %r1, [%r0 + 512]; {USE}"
    assert "error" in draw(sim, body, threads=64)[1]
    sim.set(CHECK, 0)
    assert draw(sim, body, threads=64)[1] == ""
