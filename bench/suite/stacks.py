"""The stacks that are compared, and how to run a program on one."""

import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

Figures = dict[str, float]
Command = Sequence[str | Path]

# A conda prefix with libfabric 2.6, MPICH and UCX. Every stack then runs on its libraries.
CONDA = os.environ.get("WEFT_CONDA", "")
TIME_LIMIT = 900


class Failure(Exception):
    """A measurement could not be made."""


@dataclass(frozen=True)
class Stack:
    name: str
    kind: str  # the probe's word for it
    provider: str = ""
    most_peers: int = 256

    @property
    def has_tags(self) -> bool:
        return self.kind in ("rdm", "ucx")

    def probe(self) -> list[str]:
        return [f"bench/probe-{'ofi' if self.provider else self.kind}", self.kind]

    def environment(self) -> dict[str, str]:
        # Both ends are on one host, and what is measured is the way through the device.
        settings = {"UCX_TLS": "rc_v,ud_v", "FI_WEFT_SHM": "no", "FI_PROVIDER": self.provider}
        if "rxm" in self.provider:
            # With its default, rxm asks for a larger completion queue than Soft-RoCE has.
            settings["FI_UNIVERSE_SIZE"] = "32"
        if CONDA:
            settings["LD_LIBRARY_PATH"] = f"{CONDA}/lib"
        return {**os.environ, **settings}


RAW = Stack("raw verbs", "raw")
WEFT_MSG = Stack("weft MSG", "msg", "weft")
VERBS = Stack("verbs", "msg", "verbs")
WEFT_RDM = Stack("weft RDM", "rdm", "weft")
# Each of the peers' endpoints takes over 32 MiB, so 256 of them don't fit in the guest.
RXM = Stack("verbs;ofi_rxm", "rdm", "verbs;ofi_rxm", most_peers=32)
UCX = Stack("UCX", "ucx")
STACKS = [RAW, WEFT_MSG, VERBS, WEFT_RDM, RXM, UCX]

SHM = Stack("libfabric shm", "rdm", "shm")
RING = Stack("bare ring", "ring")
MPI_WEFT = Stack("Open MPI, weft", "mpi", "weft")
MPI_OWN = Stack("Open MPI, own", "mpi")
HOST_ONLY = [SHM, RING, MPI_WEFT, MPI_OWN]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def start_in(environment: dict[str, str], command: Command) -> "subprocess.Popen[str]":
    try:
        return subprocess.Popen(command, env=environment, text=True, errors="replace",
                                start_new_session=True, stdin=subprocess.DEVNULL,
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error


def start(stack: Stack, command: Command) -> "subprocess.Popen[str]":
    return start_in(stack.environment(), command)


def stop(process: "subprocess.Popen[str]") -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run(stack: Stack, command: Command, limit: int = TIME_LIMIT) -> str:
    """Return the command's standard output."""
    process = start(stack, command)
    try:
        output, errors = process.communicate(timeout=limit)
    except subprocess.TimeoutExpired as error:
        raise Failure(f"{command[0]} took more than {limit} s") from error
    finally:
        stop(process)
    if process.returncode:
        raise Failure(f"{command[0]} ended with status {process.returncode}: "
                      f"{(errors or output).strip()[-400:]}")
    return output


def read_figures(stack: Stack, output: str) -> Figures:
    """Parse "NAME VALUE" lines, and make sure that no other provider stood in."""
    for provider in re.findall(r"^provider (\S+)$", output, re.M):
        if provider != stack.provider:
            raise Failure(f"libfabric chose {provider}, not {stack.provider}")
    return {name: float(value) for name, value in re.findall(r"^(\S+) ([\d.]+)$", output, re.M)}
