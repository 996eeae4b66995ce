"""`tirxc layout`."""

from xml.etree import ElementTree

import pytest

from harness import run_tirxc

FRAGMENT = (
    "TileLayout(S[(8, 2, 4, 2) : (4 @ laneid, 1 @ warpid, 1 @ laneid, 1)]"
    " + R[2 : 4 @ warpid] + 5 @ warpid)"
)
SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.parametrize(
    "layout, shape, at, places",
    [
        (FRAGMENT, "8,16", "1,3", ["laneid=5 warpid=5 m=1", "laneid=5 warpid=9 m=1"]),
        ("ComposeLayout(3, 3, 3, TileLayout(S[(8, 64) : (64, 1)]))", "8,64", "3,9", ["m=209"]),
        ("tmem_accumulator(1)", "64,32", "17,5", ["TLane=33 TCol=5"]),
        ("TileLayout(S[(6, 10) : (1 @ laneid, 1)])", "4,15", "1,3", ["laneid=1 m=8"]),
        ("TileLayout(S[(2, 8) : (1 @ cbx, 1)])", "16", "11", ["cbx=1 m=3"]),
        ("wgmma_fragment()", "64,16", "25,11", ["tx=37 m=7"]),
        ("S[(8, 4, 2) : (4 @ laneid, 1 @ laneid, 1 @ reg)]", "8,8", "1,3", ["laneid=5 m=1"]),
        ("ComposeLayout(3, 3, 3, tile_layout=TileLayout(S[512 : 1]))", "8,64", "1,0", ["m=72"]),
    ],
)
def test_at_lists_each_place(layout, shape, at, places):
    assert run_tirxc("layout", layout, "--shape", shape, "--at", at).stdout.splitlines() == places


def test_the_grid_shows_a_swizzle():
    text = run_tirxc("layout", "swizzled(128)", "--shape", "8,64").stdout
    rows = [line.split()[1:] for line in text.splitlines()[-8:]]
    banks = [[int(cell.split(":")[0]) for cell in row] for row in rows]
    assert banks == [[4 * (chunk ^ row) for chunk in range(8)] for row in range(8)]
    assert "\033" not in text
    assert "\033[" in run_tirxc("layout", FRAGMENT, "--shape", "8,16", "--color", "always").stdout


def test_a_large_tile_is_cropped():
    assert "Only the first" in run_tirxc("layout", "swizzled(64)", "--shape", "4096,4096").stdout


def test_the_picture_sets_a_swizzle_beside_plain_rows(tmp_path):
    run_tirxc("layout", "swizzled(64 << 1)", "--shape", "8,64", "-o", tmp_path / "a.svg")
    plain, swizzled = ElementTree.parse(tmp_path / "a.svg").findall(f"{SVG}g")

    def first_column(grid):
        return {cell.get("fill") for cell in grid.findall(f"{SVG}rect[@x='0']")}

    assert (len(first_column(plain)), len(first_column(swizzled))) == (1, 8)


@pytest.mark.parametrize(
    "args, status, message",
    [
        (["swizzled(128)"], 2, "--shape"),
        (["swizzled(128)", "--shape", "8,x"], 2, "'8,x'"),
        (["swizzled(128)", "--shape", "8,64", "--at", "1"], 2, "each of the shape's 2"),
        (["swizzled(128)", "--shape", "8,64", "--at", "8,0"], 1, "outside the shape"),
        (["swizzled(128)", "--shape", "8,48"], 1, "swizzled(32) fits"),
        (["swizzled(128)", "--shape", "8,64", "--by", "thread"], 1, "by bank"),
        (["TileLayout(S[8 : 1 @ lane])", "--shape", "8"], 1, "<layout>:1:22: error:"),
        ([FRAGMENT, "--shape", "8,8"], 1, "128 elements"),
    ],
)
def test_a_mistake_leaves_the_picture_alone(tmp_path, args, status, message):
    picture = tmp_path / "a.svg"
    picture.write_text("before")
    assert message in run_tirxc("layout", *args, "-o", picture, status=status).stderr
    assert picture.read_text() == "before"
