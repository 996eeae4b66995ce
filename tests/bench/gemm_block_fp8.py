"""The block-scaled e4m3 GEMM against cuBLAS's, in TFLOP/s. Every result is checked first.

PYTHONPATH=build/python python tests/bench/gemm_block_fp8.py --tune

cuBLAS needs N to be a multiple of 128, and K of 512.
"""

import argparse
import functools
import sys
from collections.abc import Callable, Mapping, Sequence

import torch
from gemm import PEER, Shape, name_of, parse_shape, teraflops
from results import Results, add_common_arguments
from tables import Table
from variants import add_tuned, add_variant_arguments, compile_variants

import tirxc

SHAPES = [(4096, 4096, 7168), (4096, 7168, 2048), (128, 4096, 7168)]
BLOCK = 128


def measure(
    results: Results, table: Table, kernels: Mapping[str, tirxc.Kernel], shape: Shape, tunes: bool
) -> None:
    (m, n, k), case = shape, name_of(shape)
    a, b = (torch.randn(rows, k, device="cuda").to(torch.float8_e4m3fn) for rows in (m, n))
    scale_a = torch.rand(k // BLOCK, m, device="cuda") + 0.5
    scale_b = torch.rand(n // BLOCK, k // BLOCK, device="cuda") + 0.5
    d = torch.empty(m, n, device="cuda", dtype=torch.bfloat16)
    wide_a = a.double() * scale_a.T.repeat_interleave(BLOCK, 1)
    wide_b = b.double() * scale_b.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)
    want = wide_a @ wide_b.T
    # Hopper's fp8 MMAs keep about 13 bits of each step's sum.
    allowed = torch.finfo(d.dtype).eps * want.abs() + 2**-13 * (wide_a.abs() @ wide_b.abs().T)
    kernels, choices = add_tuned(kernels, (a, b, scale_a, scale_b, d), tunes)

    def ours(kernel: tirxc.Kernel) -> torch.Tensor:
        kernel(a, b, scale_a, scale_b, d)
        return d

    calls: dict[str, Callable[[], torch.Tensor]] = {
        PEER: functools.partial(torch._scaled_mm, a, b.T, scale_a.T, scale_b.T, out_dtype=d.dtype),
        **{label: functools.partial(ours, kernel) for label, kernel in kernels.items()},
    }
    for label, call in list(calls.items()):
        d.fill_(torch.nan)
        if not results.is_right(label, case, (call() - want).abs() <= allowed):
            del calls[label]
    results.add(table, case, teraflops(shape, calls), choices)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_variant_arguments(parser, "gemm_block_fp8")
    parser.add_argument("--shape", action="append", type=parse_shape, metavar="M[,N,K]")
    add_common_arguments(parser)
    args = parser.parse_args(argv)
    results = Results(args.json)
    table = results.table("GEMM, e4m3 with block scales, M x N x K", "TFLOP/s", PEER)
    kernels = compile_variants(args.variants, "matmul", {})
    for shape in args.shape or SHAPES:
        measure(results, table, kernels, shape, args.tune)
    return results.finish()


if __name__ == "__main__":
    sys.exit(main())
