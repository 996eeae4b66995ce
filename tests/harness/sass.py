"""Reads what ptxas made of a kernel, for the mistakes that the simulator cannot see in its PTX."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

MOST_BATCHES = 8  # that a wait can leave in flight


def find_nvdisasm():
    wheels = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/nvdisasm")
    return next(wheels, None) or shutil.which("nvdisasm") or pytest.skip("needs nvdisasm")


def disassemble(cubin):
    """The instructions of a cubin of one kernel, and the place of each label among them."""
    command = [find_nvdisasm(), "--print-code", cubin]
    instructions, labels = [], {}
    for line in subprocess.check_output(command, text=True).splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            labels[label[1]] = len(instructions)
        elif instruction := re.match(r"\s*/\*\w+\*/\s+(.*?) ?;", line):
            instructions.append(instruction[1])
    return instructions, labels


def written_registers(text):
    result = re.match(r"(\S+) (?:P\w, )?R(\d+)", text)
    if not result or text.startswith(("ST", "RED", "BAR")):
        return set()
    opcode, first = result[1], int(result[2])
    if re.search(r"\.128|LDSM.*\.4", opcode):
        return set(range(first, first + 4))
    return set(range(first, first + 1 + bool(re.search(r"\.64|WIDE|CS2R|LDSM.*\.2", opcode))))


def writes_under_wgmmas(cubin):
    """The instructions that, on some path, write a register which a running wgmma reads as A."""
    instructions, labels = disassemble(cubin)
    found, seen, pending = set(), set(), [(0, (), frozenset())]
    while pending:
        state = at, batches, batch = pending.pop()
        if state in seen or at == len(instructions):
            continue
        seen.add(state)
        guard, text = re.match(r"(@\S+ )?(.*)", instructions[at]).groups()
        if "GMMA" in text:
            if a := re.search(r"GMMA\S* R\w+, R(\d+)", text):
                batch |= frozenset(range(int(a[1]), int(a[1]) + 4))
            if "gsb0" in text:
                batches, batch = (*batches, batch)[-MOST_BATCHES:], frozenset()
        elif text.startswith("WARPGROUP.DEPBAR"):
            left = int(text.rsplit(",", 1)[1], 16)
            batches = batches[-left:] if left else ()
        elif text.startswith(("BRA", "EXIT")):
            if target := re.search(r"\.L_\w+", text):
                pending.append((labels[target[0]], batches, batch))
            if not guard and re.match(r"EXIT|BRA `", text):
                continue
        elif written_registers(text) & batch.union(*batches):
            found.add(instructions[at])
        pending.append((at + 1, batches, batch))
    return found
