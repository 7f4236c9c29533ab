"""What weft aims for."""

import statistics
from dataclasses import dataclass
from typing import Callable

import card
import host
import mix
import rails
from results import Results
from stacks import (CARD_RAW, DIRECT, MSG_DIRECT, PORTABLE, RAW, RXM, UCX, UCX_MLX5, WEFT_MSG, WEFT_RDM,
                    Stack)

Measure = Callable[[Results], float]

FLOOD_KIB = 100_000
# weft's time within a host, against UCX's. A placement with too few turns gets no verdict.
HOST_BOUNDS = {"latency-8": 0.85, "latency-1k": 0.95, "stream-8": 0.70, "stream-1k": 0.95,
               "stream-32k": 0.80, "stream-1m": 0.80}
FEWEST_TURNS = 9
# weft's instructions in the mix, against UCX's. The count of send-256k is mostly a registration.
SHORT_CASES = ["send-8", "send-8-alone", "send-512", "unexpected-8", "put-8", "get-8", "add", "cswap"]
MIX_BOUNDS = {**{f"mpi/{case}": 0.85 for case in SHORT_CASES},
              "mpi/send-2k": 1, "mpi/put-16k": 1, "mpi/get-16k": 1, "mpi/send-8k": 1.1,
              **{f"shmem/{case}": 1 for case in mix.CASES["shmem"]}}


@dataclass(frozen=True)
class Target:
    name: str
    measure: Measure
    bound: float
    is_floor: bool = False

    def is_met(self, value: float) -> bool:
        return value >= self.bound if self.is_floor else value <= self.bound


def ratio(stack: Stack, figure: str, base: Stack, base_figure: str = "") -> Measure:
    return lambda results: results.value(stack, figure) / results.value(base, base_figure or figure)


def cost(stack: Stack, case: str, base: Stack, bound: float) -> Target:
    return Target(f"{stack.name} {case}, instructions against {base.name}",
                  ratio(stack, f"instructions/{case}", base), bound)


def flat(case: str, base_case: str) -> Target:
    return Target(f"weft RDM {case}, instructions against {base_case}",
                  ratio(WEFT_RDM, f"instructions/{case}", WEFT_RDM, f"instructions/{base_case}"),
                  1.05)


def growth(after: str, before: str, divisor: float) -> Measure:
    return lambda results: (results.value(WEFT_RDM, f"resident-kib/{after}") -
                            results.value(WEFT_RDM, f"resident-kib/{before}")) / divisor


def own(stack: Stack, figure: str) -> Measure:
    return lambda results: results.value(stack, figure)


def chain_posts(stack: Stack, op: str) -> Measure:
    """Less the receiver's posts, for credits, which the unchained case shows."""
    return lambda results: round(16 * (results.value(stack, f"posts/{op}-chained") -
                                       (results.value(stack, f"posts/{op}") - 1)), 2)


def sizes_behind_rxm(results: Results) -> float:
    """Sizes at which even weft's best run is slower than rxm's worst."""
    sizes = [name for name in results.samples
             if name.startswith("bandwidth/") and results.of(RXM, name) and results.of(WEFT_RDM, name)]
    if not sizes:
        raise KeyError("bandwidth")
    return sum(max(results.of(WEFT_RDM, name)) < min(results.of(RXM, name)) for name in sizes)


def within_host(case: str, place: str) -> Measure:
    def measure(results: Results) -> float:
        ratios = host.turn_ratios(results, WEFT_RDM, host.figure_name(WEFT_RDM, case, place))
        if len(ratios) < FEWEST_TURNS:
            raise KeyError(case)
        return statistics.median(ratios)

    return measure


def at_size(figure: str, size: int, measure: Measure) -> Measure:
    """A brief run gets no verdict."""
    def checked(results: Results) -> float:
        if results.value(DIRECT, figure) != size:
            raise KeyError(figure)
        return measure(results)

    return checked


def on_card(stack: Stack, figure: str, base: Stack, bound: float) -> Target:
    return Target(f"{figure}: {stack.name} against {base.name}", ratio(stack, figure, base), bound)


def with_all_peers(name: str, measure: Measure, bound: float, is_floor: bool = False) -> Target:
    return Target(f"{card.PEERS:,} peers: {name}", at_size("card-scale/peers", card.PEERS, measure),
                  bound, is_floor)


def in_storm(figure: str, bound: float) -> Target:
    return Target(f"{card.RANKS} ranks connect at once: {figure}",
                  at_size("card-storm/ranks", card.RANKS, own(DIRECT, f"card-storm/{figure}")), bound)


CARD_TARGETS = [
    on_card(DIRECT, "card-instructions/inject", PORTABLE, 0.5),
    Target("card-instructions/inject: RDM, direct", own(DIRECT, "card-instructions/inject"), 490),
    on_card(MSG_DIRECT, "card-instructions/send", CARD_RAW, 1),
    *(on_card(DIRECT, f"card-mix/mpi/{case}", PORTABLE, 0.65) for case in SHORT_CASES),
    *(on_card(DIRECT, f"card-mix/{case}", UCX_MLX5, 1) for case in MIX_BOUNDS),
    *(Target(f"card-shm/{case}: {stack.name}", own(stack, f"card-shm/{case}"), 15)
      for case in ("inject", "inject-beside-a-local-peer") for stack in (DIRECT, PORTABLE)),
    *(Target(f"a rendezvous between registered buffers: {what}",
             own(DIRECT, f"card-traffic/rendezvous-256k-registered/{what}"), 0)
      for what in ("system-calls", "verbs-commands")),
    with_all_peers("share of messages echoed in order", ratio(
        DIRECT, "card-scale/echoes-in-order", DIRECT, "card-scale/messages-sent"), 1, is_floor=True),
    with_all_peers("resident bytes for each idle peer",
                   own(DIRECT, "card-scale/resident-bytes-for-each-idle-peer"), 512),
    *(Target(f"a message among 32 peers beside {card.PEERS:,} idle ones, against one peer: {shape}",
             at_size("card-idle/idle-peers", card.PEERS,
                     ratio(DIRECT, f"card-idle/{shape}/32-beside-the-idle",
                           DIRECT, f"card-idle/{shape}/1-peer")), 1.03)
      for shape in ("in-bursts", "one-at-a-time")),
    in_storm("path-queries-for-each-rank-and-host", 2),
    in_storm("failed-operations", 0),
]

TARGETS = [
    cost(WEFT_MSG, "inject", RAW, 1.7),
    cost(WEFT_MSG, "write", RAW, 1.5),
    cost(WEFT_MSG, "fetch-add", RAW, 1.7),
    cost(WEFT_RDM, "inject", UCX, 0.75),
    cost(WEFT_RDM, "inject-behind-1000", UCX, 0.75),
    cost(WEFT_RDM, "inject-single", UCX, 1),
    cost(WEFT_RDM, "write", RAW, 1.8),
    cost(WEFT_RDM, "fetch-add", RAW, 1.8),
    *(Target(f"weft RDM {case}, instructions against UCX", ratio(WEFT_RDM, f"mix/{case}", UCX), bound)
      for case, bound in MIX_BOUNDS.items()),
    flat("echo-256-peers", "echo-1-peers"),
    flat("empty-poll-256-peers", "empty-poll-1-peers"),
    flat("inject-beside-10000", "inject"),
    flat("empty-poll-beside-10000", "empty-poll"),
    *(Target(f"{stack.name} posts for 16 chained {op}s", chain_posts(stack, op), 1)
      for stack in (WEFT_MSG, WEFT_RDM) for op in ("send", "write")),
    Target("weft RDM pinned KiB at 32 peers", own(WEFT_RDM, "pinned-kib/32-peers"), 4096),
    Target("weft RDM resident KiB for each further peer", growth("256-peers", "32-peers", 224), 64),
    Target("weft RDM memory in a flood, against the payload",
           growth("flooded", "before-flood", FLOOD_KIB), 1.3),
    Target("weft RDM memory kept after the flood, against the payload",
           growth("drained", "before-flood", FLOOD_KIB), 0.05),
    *(Target(f"weft RDM bandwidth at {mib} MiB, against ib_write_bw",
             ratio(WEFT_RDM, f"bandwidth/{mib << 20}", RAW), 0.95, is_floor=True) for mib in (1, 4)),
    Target("sizes at which weft RDM trails verbs;ofi_rxm beyond the spread", sizes_behind_rxm, 0),
    *(Target(f"two rails: per cent of a stream on link {link}",
             own(WEFT_RDM, f"rails/percent-on-link-{link}"), 40, is_floor=True) for link in rails.LINKS),
    Target("two shaped rails: bandwidth against one",
           ratio(WEFT_RDM, "rails/shaped-mb-per-s-with-2", WEFT_RDM, "rails/shaped-mb-per-s-with-1"),
           1.7, is_floor=True),
    *(Target(f"weft RDM {case}/{place}, time against UCX", within_host(case, place), bound)
      for place in host.PLACEMENTS for case, bound in HOST_BOUNDS.items()),
    *CARD_TARGETS,
]
