"""The instructions of the calls that MPI and OpenSHMEM libraries make."""

from dataclasses import replace

from counts import count_dumps
from stacks import Figures, Stack

ONE_SIDED = ["put-8", "put-16k", "get-8", "get-16k", "add", "cswap"]
MESSAGES = ["send-8", "send-8-alone", "send-512", "send-2k", "send-8k", "send-256k", "unexpected-8"]
CASES = {"mpi": MESSAGES + ONE_SIDED, "shmem": ONE_SIDED}

# valgrind counts each byte of a string move as an instruction, so no stack may use one. It has no
# userfaultfd, which turns weft's registration cache off, so UCX goes without memory events.
FAIR = ("GLIBC_TUNABLES=glibc.cpu.x86_rep_movsb_threshold=0x10000000", "UCX_MEM_EVENTS=n",
        "UCX_BUILTIN_MEMCPY_MIN=1G", "UCX_BUILTIN_MEMCPY_MAX=2G", "UCX_NT_BUFFER_TRANSFER_MIN=inf")


def made_fair(stack: Stack) -> Stack:
    return replace(stack, settings=stack.settings + FAIR)


def command(stack: Stack, client: str) -> list[str]:
    return ["bench/probe-mix-ucx", "ucx"] if stack.kind == "ucx" else ["bench/probe-mix", client]


def count_client(stack: Stack, client: str) -> Figures:
    """UCX makes the same calls for every client, so one run of it gives them all."""
    counts = count_dumps(made_fair(stack), command(stack, client))
    return {f"{'card-' if stack.card else ''}mix/{each}/{case}": counts[case]
            for each in (CASES if stack.kind == "ucx" else [client]) for case in CASES[each]}


def clients(stack: Stack) -> list[str]:
    if stack.kind == "ucx":
        return ["mpi"]
    return list(CASES) if stack.kind == "rdm" and stack.provider == "weft" else []


def on_device(stack: Stack) -> Figures:
    return {name: value for client in clients(stack)
            for name, value in count_client(stack, client).items()}
