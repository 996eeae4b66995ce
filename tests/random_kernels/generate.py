"""From a seed to a program."""

from typing import NamedTuple

from .control import Kernel
from .parts.clusters import Clusters
from .parts.divergence import Divergence
from .parts.edges import Edges
from .parts.epilogues import Epilogues
from .parts.floats import Floats
from .parts.gemm_chains import GemmChains
from .parts.gemm_slices import GemmSlices
from .parts.index_tiles import IndexTiles
from .parts.integers import Integers
from .parts.moves import Moves
from .parts.odd_rows import OddRows
from .parts.pipelines import Pipelines
from .parts.row_chains import RowChains


class Feature(NamedTuple):
    part: type  # which writes it
    weight: float  # how often a program is built around it
    summary: str


FEATURES = {
    "pipelines": Feature(Pipelines, 10, "loops of loads and gemms, for the scheduler to overlap"),
    "gathered_rows": Feature(Pipelines, 3, "the same, on rows that tiles of indices choose"),
    "gemm_chains": Feature(GemmChains, 8, "a loop of up to five gemms that feed one another"),
    "row_chains": Feature(RowChains, 2, "the same on tall tiles whose rows do not mix"),
    "epilogues": Feature(Epilogues, 3, "a loop over tiles, each a product and a long epilogue"),
    "constant_operands": Feature(GemmSlices, 2, "gemms of constant tiles, in loops"),
    "gemm_slices": Feature(GemmSlices, 3, "gemms into and from odd slices"),
    "divergence": Feature(Divergence, 3, "exchanges in divergent branches, with loops and jumps"),
    "ragged_loops": Feature(Divergence, 2, "the same in loops whose trips differ among threads"),
    "returns": Feature(Divergence, 1, "the same in functions that some threads leave early"),
    "tensor_edges": Feature(Edges, 1, "tiles past the edges of tensors and of their slices"),
    "shared_edges": Feature(Edges, 2, "tiles past the edges of shared buffers"),
    "fragment_edges": Feature(Edges, 2, "tiles past the edges of fragments"),
    "wide_indices": Feature(Edges, 2, "indices, starts and bounds that pass i32"),
    "fill": Feature(Edges, 1, "values other than zero past the edges"),
    "odd_rows": Feature(OddRows, 2, "long rows that start and end at any address"),
    "integers": Feature(Integers, 5, "expressions of all eight types, on scalars and tiles"),
    "narrow_sums": Feature(Integers, 1, "sums of 8-bit and 16-bit tiles"),
    "floats": Feature(Floats, 2, "quotients, and products that are named or fuse with a sum"),
    "shapes": Feature(Moves, 2, "reshapes, transposes, steps and joins"),
    "gathers": Feature(Moves, 2, "gathers, scatters and atomics by tiles of indices"),
    "index_tiles": Feature(IndexTiles, 3, "flat and computed indices of tensors, under masks"),
    "masked_products": Feature(IndexTiles, 2, "products by `@` of tiles that are loaded so"),
    "scans": Feature(Moves, 2, "scans, sorts and the places of extremes"),
    "clusters": Feature(Clusters, 3, "exchanges, sums and maxima across a cluster"),
}


def generate(seed, features=tuple(FEATURES)):
    """A program of some of the features. The same seed and features give the same one."""
    k = Kernel(seed, set(features))
    weights = {name: feature.weight for name, feature in FEATURES.items() if name in features}
    chosen = [k.weighted(weights)]
    is_pipeline = FEATURES[chosen[0]].part is Pipelines
    if is_pipeline:
        k.launch(k.pick(4, 8), cluster=k.pick(1, 2), specialize=k.chance(0.7))
        has_guest = k.oddity(0.3)
    elif chosen == ["gemm_chains"]:
        k.launch(k.pick(4, 8), cluster=k.pick(1, 1, 2), specialize=k.chance(0.75))
        k.budget, has_guest = 2, k.oddity(0.3)
    elif chosen == ["clusters"]:
        k.wildness = 0  # the CTAs must take the same way
        is_piped = "pipelines" in features and k.chance(0.4)
        warps = k.pick(4, 8) if is_piped else k.pick(1, 2, 3, 4, 4, 8)
        k.launch(warps, cluster=2, specialize=k.chance(0.5), needs_cluster=True)
        k.budget, has_guest = k.random.randint(3, 7), not is_piped and k.chance(0.3)
        chosen += ["pipelines"] * is_piped
    elif chosen == ["row_chains"]:
        k.launch(8, cluster=1, specialize=True)
        has_guest = False
    elif chosen == ["epilogues"]:
        k.launch(8, cluster=k.pick(1, 1, 2), specialize=True)
        has_guest = False
    else:
        multiplies = FEATURES[chosen[0]].part is GemmSlices or chosen == ["masked_products"]
        warps = k.pick(4, 4, 4, 8, 2) if multiplies else None
        k.launch(warps or k.pick(1, 2, 3, 4, 4, 8), k.pick(1, 1, 2), specialize=k.chance(0.3))
        k.loop_weight, k.budget, has_guest = 3, k.random.randint(3, 7), k.chance(0.2)

    # A second part shares the frame. Two that keep accumulators might not fit on the chip.
    taken = {FEATURES[chosen[0]].part, Pipelines, GemmChains, RowChains, Epilogues, GemmSlices}
    taken.add(Clusters)
    guests = {name: weight for name, weight in weights.items() if FEATURES[name].part not in taken}
    guests.pop("masked_products", None)
    if has_guest and guests:
        chosen.append(k.weighted(guests))
    k.parts = [FEATURES[name].part(k, name) for name in chosen]

    if chosen[0] in ("gemm_chains", "row_chains", "epilogues"):
        k.parts[0].write()
    else:
        k.statements(3)
        while not is_pipeline and k.budget > 0:
            k.statement()
    for part in k.parts:
        part.finish()
    return k.program(seed, chosen)
