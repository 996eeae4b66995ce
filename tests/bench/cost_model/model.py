"""The times of a sweep, beside what the compiler's cost model predicts for them."""

import ctypes
import functools
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from places import BUILD_DIR, EXAMPLES, ROOT
from workloads import WORKLOADS


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(BUILD_DIR / "bench/libcost_model.so"))
    library.schedule_variant.restype = library.costs_of.restype = ctypes.c_void_p
    library.dimension_name.restype = ctypes.c_char_p
    return library


def _field_names() -> list[str]:
    """Of struct Costs, which holds only doubles. An array's name stands once for each element."""
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "compiler/target/costs.h").read_text(), flags=re.S)
    body = header.split("struct Costs {")[1].split("}")[0]
    fields = re.findall(r"\b(?!double\b)(\w+)(\[.*?\])?", body)
    return [name for name, array in fields for _ in range(9 if array else 1)]


NAMES = _field_names()


def constants_of(arch: str) -> np.ndarray:
    table = (ctypes.c_double * len(NAMES)).from_address(_library().costs_of(arch.encode()))
    return np.array(table)


class Sweep:
    """Each array has a row for a call, and a column for a variant; NaN is what was not timed."""

    def __init__(self, name: str, arch: str, records: list[dict]) -> None:
        self.name, self.arch, self.calls = name, arch, [record["dims"] for record in records]
        path = EXAMPLES / f"{WORKLOADS[name].example}.tirx"
        self._source = bytes(path), path.read_bytes(), arch.encode()
        self._variants = {
            label: ctypes.c_void_p(handle)
            for label in sorted({label for record in records for label in record["us"]} - {"peer"})
            if (handle := _library().schedule_variant(*self._source, label.encode()))
        }
        self.labels = list(self._variants)
        first = self._variants[self.labels[0]]
        names = [_library().dimension_name(first, i).decode() for i in range(len(self.calls[0]))]
        self._dims = np.array([[call[name] for name in names] for call in self.calls], np.int64)
        self._rates = np.array([record["memory_rate"] for record in records], float)
        columns, missing = [*self.labels, "peer"], [np.nan, np.nan]
        times = np.array([[record["us"].get(c, missing) for c in columns] for record in records])
        self.warm, self.flushed, self.peer = times[:, :-1, 0], times[:, :-1, 1], times[:, -1]

    @classmethod
    def read(cls, paths: Iterable[Path]) -> list["Sweep"]:
        records = defaultdict(list)
        for path in paths:
            for record in map(json.loads, path.read_text().splitlines()):
                records[record["workload"], record["arch"]].append(record)
        return [cls(*key, found) for key, found in records.items()]

    def predict(self, constants: np.ndarray) -> np.ndarray:
        times = np.empty((len(self.labels), len(self.calls)))
        for variant, row in zip(self._variants.values(), times, strict=True):
            inputs = constants.ctypes, len(row), self._dims.ctypes, self._rates.ctypes
            _library().predict(variant, *inputs, row.ctypes)
        return np.where(times > 0, times, np.inf).T
