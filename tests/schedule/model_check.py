"""Holds a kernel on a device to the sequential model, bit for bit."""

import numpy as np
import pytest

import sequential_model
import tirxc


def integers(shape, dtype=np.float16):
    """Small enough that every sum is exact."""
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)


def check(device, source, *args, warning=None, seeds=2, **defines):
    """Holds the kernel to the model."""
    if warning:
        with pytest.warns(tirxc.CompileWarning, match=warning):
            kernel = device.compile(source, defines).main
    else:
        kernel = device.compile(source, defines).main
    wanted = [np.copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    sequential_model.run(source, *wanted, **defines)
    for _ in device.runs(kernel, *args, seeds=range(seeds)):
        for got, want in zip(args, wanted, strict=True):
            np.testing.assert_array_equal(got, want)
