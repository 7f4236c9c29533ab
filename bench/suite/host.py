"""Times between two processes of this machine, over shared memory. Needs no device and no guest."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from results import Results, Samples
from stacks import (CONDA, MPI_OWN, MPI_WEFT, RING, SHM, TIME_LIMIT, UCX, WEFT_RDM, Failure, Stack,
                    say, start_in, stop)

CASES = ["latency-8", "latency-1k", "stream-8", "stream-1k", "stream-32k", "stream-1m"]
# Where the two cores are, by the bare ring's latency: each name holds below its nanoseconds.
PLACEMENTS = {"siblings": 50, "near": 180, "far": float("inf")}
TURNS_PER_REPEAT = 100
# More than any case's rounds, which leaves one round in each timing.
BRIEF_DIVISOR = 1_000_000

# What each of weft's times is compared with.
RIVALS = {WEFT_RDM: UCX, MPI_WEFT: MPI_OWN}
PREFIX, MPI_PREFIX, LEFT_OUT = "host-ns/", "host-mpi-ns/", "host-turns-left-out"

LOCAL = ["util/run/weft-run", "--local"]
MPI_PROGRAM = "bench/probe-host-mpi"
# The ranks pin themselves. Where Open MPI counts a single core, it would have them yield.
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
          "--mca", "mpi_yield_when_idle", "0", "-n", "2"]


def placement(ring_ns: float) -> str:
    return next(name for name, limit in PLACEMENTS.items() if ring_ns < limit)


def figure_name(stack: Stack, case: str, place: str) -> str:
    return f"{MPI_PREFIX if stack.kind == 'mpi' else PREFIX}{case}/{place}"


def turn_ratios(results: Results, stack: Stack, figure: str) -> list[float]:
    """Against its rival, turn by turn. There are none unless both took every turn."""
    times = results.of(stack, figure)
    rivals = results.of(RIVALS[stack], figure) if stack in RIVALS else []
    if len(times) != len(rivals) or not all(rivals):
        return []
    return [own / rival for own, rival in zip(times, rivals)]


def read_turns(output: str, stacks: list[Stack]) -> Samples:
    """Group the probe's turns by case and placement. Those whose cores moved are only counted."""
    turns = [line.split()[1:] for line in output.splitlines() if line.startswith("turn ")]
    if {turn[0] for turn in turns} != set(CASES):
        raise Failure(f"the probe did not time every case: {output.strip()[-200:]}")
    steady = [(case, placement(float(before)), times) for case, before, after, *times in turns
              if placement(float(before)) == placement(float(after))]
    steady.sort(key=lambda turn: (list(PLACEMENTS).index(turn[1]), CASES.index(turn[0])))
    samples: Samples = {LEFT_OUT: {RING.name: [len(turns) - len(steady)]}}
    for case, place, times in steady:
        for stack, text in zip(stacks, times):
            if text != "-":
                by_stack = samples.setdefault(figure_name(stack, case, place), {})
                by_stack.setdefault(stack.name, []).append(float(text))
    return samples


def available_stacks() -> list[Stack]:
    stacks = [WEFT_RDM, *([UCX] if CONDA else []), SHM, RING]
    if shutil.which(MPIRUN[0]) and Path(MPI_PROGRAM).exists():
        return [*stacks, MPI_WEFT, MPI_OWN]
    say(f"leaving out Open MPI: it needs {MPIRUN[0]} and its headers")
    return stacks


def start_job(stack: Stack, folder: Path) -> "subprocess.Popen[str]":
    for name in ("order.0", "order.1", "answer.0", "answer.1"):
        os.mkfifo(folder / name)
    launcher = ([*LOCAL, *MPIRUN] if stack is MPI_WEFT else
                [*MPIRUN, "--mca", "pml", "ob1", "--mca", "btl", "self,vader"])
    # Two launchers that start at once race to make the same session folder.
    return start_in({**os.environ, "TMPDIR": str(folder)}, [*launcher, MPI_PROGRAM, folder])


def start_probe(arguments: list[str]) -> "subprocess.Popen[str]":
    settings = ["UCX_TLS=sm,self", *([f"LD_LIBRARY_PATH={CONDA}/lib"] if CONDA else [])]
    # weft-run's FI_PROVIDER would hide libfabric's shm.
    return start_in(dict(os.environ), [*LOCAL, "env", "-u", "FI_PROVIDER", *settings,
                                       f"bench/probe-host{'-ucx' if CONDA else ''}", *arguments])


def end(process: "subprocess.Popen[str]") -> None:
    """Ask first: libfabric's shm and Open MPI leave files in /dev/shm if they are killed."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(10)
    stop(process)


def await_all(processes: dict[str, "subprocess.Popen[str]"], limit: int) -> dict[str, str]:
    """Return each one's output. The first failure ends the wait, since the rest depend on it."""
    deadline = time.monotonic() + limit
    outputs: dict[str, str] = {}
    while waiting := [name for name in processes if name not in outputs]:
        if time.monotonic() > deadline:
            raise Failure(f"{waiting[0]} took more than {limit} s")
        for name in waiting:
            process = processes[name]
            try:
                # The first is read as it prints; the others print only when they fail.
                outputs[name], errors = process.communicate(timeout=1 if name == waiting[0] else 0.01)
            except subprocess.TimeoutExpired:
                continue
            if process.returncode:
                raise Failure(f"{name} ended with status {process.returncode}: "
                              f"{(errors or outputs[name]).strip()[-400:]}")
    return outputs


def measure(results: Results, repeats: int, brief: bool) -> None:
    stacks = available_stacks()
    arguments = ["1", str(BRIEF_DIVISOR)] if brief else [str(repeats * TURNS_PER_REPEAT), "1"]
    jobs = {}
    with ExitStack() as cleanup:
        for stack in stacks:
            if stack.kind == "mpi":
                folder = cleanup.enter_context(tempfile.TemporaryDirectory())
                jobs[stack.name] = start_job(stack, Path(folder))
                cleanup.callback(end, jobs[stack.name])
                arguments.append(f"mpi:{folder}")
            else:
                arguments.append(f"ofi:{stack.provider}" if stack.provider else stack.kind)
        probe = start_probe(arguments)
        cleanup.callback(end, probe)
        outputs = await_all({"the probe": probe, **jobs}, TIME_LIMIT + 60 * repeats)
    results.extend(read_turns(outputs["the probe"], stacks))
    for stack in stacks:
        say(f"measured host on {stack.name}")
