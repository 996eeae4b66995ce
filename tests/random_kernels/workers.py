"""Runs jobs in processes that may crash, hang or be left unfit for more.

The processes are forked, so the caller must not have started CUDA.
"""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import time
from typing import NamedTuple


class Outcome(NamedTuple):
    item: object
    steps: list  # as the job announced them; a failure is of the last
    failure: str | None


def serve(job, pipe, inherited):
    """A failure ends the process, since a CUDA error may stick to it."""
    os.setpgid(0, 0)  # so that its children can be stopped with it
    for other in inherited:  # or this process would never see its caller go
        other.close()
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            item = pipe.recv()
            try:
                job(item, lambda step: pipe.send(("step", step)))
            except Exception as error:
                pipe.send(("end", f"{type(error).__name__}: {error}"))
                return
            pipe.send(("end", None))


class Worker:
    def __init__(self, job, others):
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        inherited = [self.pipe, *(worker.pipe for worker in others)]
        self.process = context.Process(target=serve, args=(job, theirs, inherited))
        self.process.start()
        theirs.close()

    def give(self, item, patience):
        self.item, self.steps, self.deadline = item, [], time.monotonic() + patience
        self.pipe.send(item)

    def poll(self):
        """The outcome of its item, if that has ended."""
        try:
            while self.pipe.poll():
                kind, text = self.pipe.recv()
                if kind == "end":
                    return Outcome(self.item, self.steps, text)
                self.steps.append(text)
        except (EOFError, ConnectionResetError):
            self.process.join(5)
            return Outcome(self.item, self.steps, f"Crash: status {self.process.exitcode}")
        if time.monotonic() > self.deadline:
            return Outcome(self.item, self.steps, "Hang: it did not end in time")
        return None

    def stop(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.pipe.close()


def run(job, items, processes, patience, time_limit=float("inf")):
    """Calls `job(item, announce)` for each item, and yields the outcomes as they come.

    An item may take `patience` seconds. At the time limit, those not yet ended are dropped.
    """
    waiting, busy, end = iter(items), [], time.monotonic() + time_limit

    def employ(worker):
        if (item := next(waiting, None)) is not None:
            busy.append(worker or Worker(job, busy))
            busy[-1].give(item, patience)
        elif worker:
            worker.stop()

    try:
        for _ in range(processes):
            employ(None)
        while busy and time.monotonic() < end:
            soonest = min(end, *(worker.deadline for worker in busy))
            pipes = [worker.pipe for worker in busy]
            multiprocessing.connection.wait(pipes, soonest - time.monotonic())
            for worker in list(busy):
                if outcome := worker.poll():
                    busy.remove(worker)
                    if outcome.failure:
                        worker.stop()
                    employ(None if outcome.failure else worker)
                    yield outcome
    finally:
        for worker in busy:
            worker.stop()
