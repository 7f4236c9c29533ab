"""Wall-clock figures. Raw verbs and UCX are timed by their makers' own tools."""

import json
import re
import socket
import time
from pathlib import Path

from stacks import CONDA, RAW, UCX, Command, Failure, Figures, Stack, read_figures, run, start, stop

KIB, MIB = 1 << 10, 1 << 20
WINDOW = 64
LIMIT = 180
# First size, last size and iterations: about a second for each size on Soft-RoCE.
SWEEPS = [(8, 4 * KIB, 2000), (8 * KIB, 128 * KIB, 400), (256 * KIB, 4 * MIB, 32)]
# The tools that take one size a run get only these.
SINGLE_SIZES = [(64 * KIB, 400), (MIB, 32), (4 * MIB, 32)]


def weft_perf(stack: Stack, test: str, *options: object) -> list[dict[str, float]]:
    output = run(stack, ["util/perf/weft-perf", test, "--local", "--quiet", "--json", "-",
                         "--endpoint", stack.kind, *map(str, options)], LIMIT)
    saved = json.loads(output)
    if saved["provider"] != stack.provider:
        raise Failure(f"libfabric chose {saved['provider']}, not {stack.provider}")
    return list(saved["results"])


def is_listening(port: int) -> bool:
    return any(re.search(rf":{port:04X} \S+ 0A ", path.read_text())
               for path in Path("/proc/net").glob("tcp*"))


def last_row(stack: Stack, command: Command) -> list[float]:
    """Run a server and its client on a free port. Return the client's last row of numbers."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    command = [*command, "-p", str(port)]
    server = start(stack, command)
    try:
        deadline = time.monotonic() + LIMIT
        while not is_listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"the server of {command[0]} did not start")
            time.sleep(0.2)
        output = run(stack, [*command, "127.0.0.1"], LIMIT)
    finally:
        stop(server)
    rows = re.findall(r"^[ \t]*\d[\d.,\t ]+$", output, re.M)
    if not rows:
        raise Failure(f"{command[0]} printed no result: {output.strip()[-200:]}")
    return [float(number) for number in re.findall(r"[\d.]+", rows[-1])]


def perftest(program: str, size: int, iterations: int) -> list[float]:
    return last_row(RAW, [program, "-F", "-s", str(size), "-n", str(iterations)])


def ucx_perftest(test: str, size: int, iterations: int) -> list[float]:
    return last_row(UCX, [f"{CONDA}/bin/ucx_perftest", "-f", "-t", test, "-s", str(size),
                          "-n", str(iterations), "-w", str(min(iterations // 10, 100))])


def message_op(stack: Stack) -> str:
    return "tagged" if stack.has_tags else "send"


def latency(stack: Stack) -> Figures:
    if stack is RAW:
        median = perftest("ib_send_lat", 8, 1000)[4]
    elif stack is UCX:
        median = ucx_perftest("tag_lat", 8, 1000)[1]
    else:
        median = weft_perf(stack, "latency", "--op", message_op(stack))[0]["median_us"]
    return {"latency-us/8": median}


def bandwidth(stack: Stack) -> Figures:
    """In MB/s. The other tools print MiB/s."""
    if stack is RAW:
        return {f"bandwidth/{size}": perftest("ib_write_bw", size, iterations)[3] * MIB / 1e6
                for size, iterations in SINGLE_SIZES}
    if stack is UCX:
        return {f"bandwidth/{size}": ucx_perftest("tag_bw", size, iterations)[5] * MIB / 1e6
                for size, iterations in SINGLE_SIZES}
    sweeps = SWEEPS if stack.has_tags else [(size, size, count) for size, count in SINGLE_SIZES]
    return {f"bandwidth/{row['bytes']}": row["average_bytes_per_s"] / 1e6
            for first, last, iterations in sweeps
            for row in weft_perf(stack, "bandwidth", "--op", message_op(stack), "--window", WINDOW,
                                 "--size", f"{first}:{last}", "--iterations", iterations)}


def chaining(stack: Stack) -> Figures:
    if not stack.provider:
        return {}
    return {f"write-rate/chain-{chain}":
            weft_perf(stack, "rate", "--op", "write", "--chain", chain, "--iterations", 8000)
            [0]["messages_per_s"] for chain in (1, 16)}


def start_up(stack: Stack) -> Figures:
    if not stack.has_tags:
        return {}
    figures = read_figures(stack, run(stack, [*stack.probe(), "peers", "0"], LIMIT))
    return {name: figures[name] for name in ("start-up-ms", "first-message-ms")}


def mpi(stack: Stack) -> Figures:
    """MPICH if there is one, since it runs on all three stacks; or else Open MPI."""
    if not stack.has_tags:
        return {}
    if CONDA:
        # Without NOLOCAL, two ranks on one host would talk through MPICH's own shared memory.
        command = [f"{CONDA}/bin/mpiexec", "-genv", "MPIR_CVAR_NOLOCAL", "1",
                   "-genv", "MPIR_CVAR_CH4_NETMOD", "ofi" if stack.provider else "ucx",
                   "-n", "2", "bench/mpi_timing.mpich"]
    else:
        command = ["env", f"OMPI_MCA_mtl_ofi_provider_include={stack.provider.split(';')[0]}",
                   "mpirun.openmpi", "--oversubscribe", "-n", "2", "bench/mpi_timing.openmpi"]
    return read_figures(stack, run(stack, command, LIMIT))
