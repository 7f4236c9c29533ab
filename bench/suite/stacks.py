"""The stacks that are compared, and how to run a program on one."""

import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Sequence

Figures = dict[str, float]
Command = Sequence[str | Path]

# A conda prefix with libfabric 2.6, MPICH and UCX. On a device, every stack runs on its libraries.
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
    settings: tuple[str, ...] = ()  # NAME=VALUE, which override the usual ones
    card: tuple[str, ...] = ()  # the command that puts a program on the card model, if it runs there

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
        if CONDA and not self.card:
            settings["LD_LIBRARY_PATH"] = f"{CONDA}/lib"
        settings.update(setting.partition("=")[::2] for setting in self.settings)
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


def on_card(stack: Stack, name: str, *settings: str) -> Stack:
    return replace(stack, name=name, settings=settings, card=("fabtests/card/with-card",))


DIRECT_QUEUES = "FI_WEFT_MLX5=yes"
CARD_RAW = on_card(RAW, "raw libmlx5")
MSG_DIRECT = on_card(WEFT_MSG, "MSG, direct", DIRECT_QUEUES)
MSG_PORTABLE = on_card(WEFT_MSG, "MSG, portable", "FI_WEFT_MLX5=no")
DIRECT = on_card(WEFT_RDM, "RDM, direct", DIRECT_QUEUES)
PORTABLE = on_card(WEFT_RDM, "RDM, portable", "FI_WEFT_MLX5=no")
# Without DEVX, UCX makes a strong fence from a read with a key that it knows is invalid.
UCX_VERBS = on_card(UCX, "UCX rc_verbs", "UCX_TLS=rc_verbs,ud_verbs", "UCX_FENCE_MODE=weak")
UCX_MLX5 = on_card(UCX, "UCX rc_mlx5", "UCX_TLS=rc_mlx5,ud_mlx5", "UCX_FENCE_MODE=weak")
ON_CARD = [CARD_RAW, MSG_DIRECT, MSG_PORTABLE, DIRECT, PORTABLE, UCX_VERBS, UCX_MLX5]

running: set["subprocess.Popen[str]"] = set()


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
    return start_in(stack.environment(), [*stack.card, *command])


def stop(process: "subprocess.Popen[str]") -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def stop_all() -> None:
    """End what other threads are running: an interrupt reaches neither them nor their programs."""
    for process in list(running):
        stop(process)


def run(stack: Stack, command: Command, limit: int = TIME_LIMIT) -> str:
    """Return the command's standard output."""
    process = start(stack, command)
    running.add(process)
    try:
        output, errors = process.communicate(timeout=limit)
    except subprocess.TimeoutExpired as error:
        raise Failure(f"{command[0]} took more than {limit} s") from error
    finally:
        running.discard(process)
        stop(process)
    if process.returncode:
        raise Failure(f"{command[0]} ended with status {process.returncode}: "
                      f"{(errors or output).strip()[-400:]}")
    return output


def read_figures(stack: Stack, output: str) -> Figures:
    """Parse "NAME VALUE" lines, and make sure that no other provider or path stood in."""
    for provider in re.findall(r"^provider (\S+)$", output, re.M):
        if provider != stack.provider:
            raise Failure(f"libfabric chose {provider}, not {stack.provider}")
    if DIRECT_QUEUES in stack.settings and "queues portable" in output:
        raise Failure("weft took the portable path; FI_LOG_LEVEL=info tells why")
    return {name: float(value) for name, value in re.findall(r"^(\S+) ([\d.]+)$", output, re.M)}
