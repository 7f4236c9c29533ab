"""The parts that run natively, on the model of a ConnectX card. They count, and time nothing."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Callable

import mix
from counts import count_dumps
from results import Results
from stacks import (CARD_RAW, CONDA, DIRECT, MSG_DIRECT, MSG_PORTABLE, PORTABLE, UCX_MLX5, UCX_VERBS,
                    Failure, Figures, Stack, read_figures, run, say, stop_all)

PROBE = "bench/probe-card"
PEERS, RANKS, HOSTS, LOST_PERCENT = 10_000, 64, 8, 5
SHM_CASES = ["inject", "inject-single"]


@dataclass(frozen=True)
class Job:
    """Each program that it runs has a model of its own, so jobs can run side by side."""
    stack: Stack
    measure: Callable[[Stack], Figures]


def prefixed(prefix: str, figures: Figures) -> Figures:
    return {prefix + name: value for name, value in figures.items()}


def cost(stack: Stack, cases: tuple[str, ...] = ()) -> Figures:
    return prefixed("card-instructions/", count_dumps(stack, [*stack.probe(), "cost", *cases]))


def shared_memory(stack: Stack) -> Figures:
    """Two ends that both had it on would use it. So each has it in turn, and their costs add up."""
    def count(kind: str) -> Figures:
        each = replace(stack, kind=kind, settings=(*stack.settings, "FI_WEFT_SHM=yes"))
        return count_dumps(stack if kind == "rdm" else each, [*each.probe(), "cost", *SHM_CASES])

    kinds = ["rdm", *(f"rdm-shm-{end}{beside}" for beside in ("", "-neighbour")
                      for end in ("sender", "receiver"))]
    with ThreadPoolExecutor(len(kinds)) as pool:
        off, *on = pool.map(count, kinds)
    return {f"card-shm/{case}{label}": max(sender[case] + receiver[case] - 2 * off[case], 0)
            for label, (sender, receiver) in {"": on[:2], "-beside-a-local-peer": on[2:]}.items()
            for case in SHM_CASES}


def probe(stack: Stack, arguments: list[str]) -> Figures:
    return read_figures(stack, run(stack, [PROBE, *arguments]))


def idle_peers(stack: Stack, peers: int) -> Figures:
    counts = count_dumps(stack, [PROBE, "idle", str(peers)])
    by_shape = sorted(counts.items(), key=lambda item: item[0].partition("/")[0])
    return prefixed("card-idle/", {"idle-peers": peers, **dict(by_shape)})


def storm(stack: Stack, ranks: int, hosts: int, options: tuple[str, ...]) -> Figures:
    lossy = replace(stack, card=(*stack.card, f"--hosts={hosts}", f"--lose={LOST_PERCENT}", *options))
    return probe(lossy, ["storm", str(ranks), str(hosts)])


def mix_jobs(stacks: list[Stack]) -> list[Job]:
    return [Job(stack, partial(mix.count_client, client=client))
            for stack in stacks for client in mix.clients(stack)]


def guard_jobs() -> list[Job]:
    """What the recorded ratios of the mix need."""
    return [*mix_jobs([DIRECT, PORTABLE]), Job(CARD_RAW, partial(cost, cases=("inject",)))]


def parts(brief: bool = False) -> dict[str, list[Job]]:
    peers = 400 if brief else PEERS
    hub = replace(DIRECT, settings=(*DIRECT.settings, "FI_WEFT_MAX_CONNECTIONS=72")) if brief else DIRECT
    return {
        "card-mix": mix_jobs([DIRECT, PORTABLE, *([UCX_VERBS, UCX_MLX5] if CONDA else [])]),
        "card-cost": [Job(stack, cost)
                      for stack in (CARD_RAW, MSG_DIRECT, MSG_PORTABLE, DIRECT, PORTABLE)],
        "card-shm": [Job(stack, shared_memory) for stack in (DIRECT, PORTABLE)],
        "card-traffic": [Job(stack, partial(probe, arguments=["traffic"]))
                         for stack in (DIRECT, PORTABLE)],
        "card-rounds": [Job(hub, partial(probe, arguments=["rounds", str(peers)]))],
        "card-idle": [Job(hub, partial(idle_peers, peers=peers))],
        "card-storm": [Job(DIRECT, partial(storm, ranks=8, hosts=4, options=("--resend-ms=100",))
                           if brief else partial(storm, ranks=RANKS, hosts=HOSTS, options=()))],
    }


def measure(results: Results, part: str, jobs: list[Job]) -> list[str]:
    """Return a line for each job that failed. The jobs mostly sleep, so they all run at once."""
    failures = []
    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            for job, future in [(job, pool.submit(job.measure, job.stack)) for job in jobs]:
                try:
                    results.add(job.stack, future.result())
                    say(f"measured {part} on {job.stack.name}")
                except Failure as failure:
                    failures.append(f"{part} failed on {job.stack.name}: {failure}")
                    say(failures[-1])
        finally:
            stop_all()
    return failures
