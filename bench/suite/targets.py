"""What weft aims for, and the recorded instruction ratios that it must not slip from."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

import host
from results import Results
from stacks import RAW, RXM, UCX, WEFT_MSG, WEFT_RDM, Failure, Stack

Measure = Callable[[Results], float]

RECORDED = Path(__file__).parent.parent / "ratios.tsv"
TOLERANCE = 1.10
FLOOD_KIB = 100_000
# weft's time within a host, against UCX's. A placement with too few turns gets no verdict.
HOST_BOUNDS = {"latency-8": 0.85, "latency-1k": 0.95, "stream-8": 0.70, "stream-1k": 0.95,
               "stream-32k": 0.80, "stream-1m": 0.80}
FEWEST_TURNS = 9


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


TARGETS = [
    cost(WEFT_MSG, "inject", RAW, 1.7),
    cost(WEFT_MSG, "send", RAW, 1.4),
    cost(WEFT_MSG, "write", RAW, 1.5),
    cost(WEFT_MSG, "fetch-add", RAW, 1.7),
    cost(WEFT_RDM, "inject", UCX, 0.75),
    cost(WEFT_RDM, "inject-behind-1000", UCX, 0.75),
    cost(WEFT_RDM, "inject-single", UCX, 1),
    cost(WEFT_RDM, "write", RAW, 1.8),
    cost(WEFT_RDM, "fetch-add", RAW, 1.8),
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
    *(Target(f"weft RDM {case}/{place}, time against UCX", within_host(case, place), bound)
      for place in host.PLACEMENTS for case, bound in HOST_BOUNDS.items()),
]


def instruction_ratio(results: Results, stack: Stack, case: str) -> float:
    """Against the same case on raw verbs, or the nearest that raw verbs has."""
    figure = f"instructions/{case}"
    nearest = "instructions/empty-poll" if case.startswith("empty-poll") else "instructions/inject"
    return ratio(stack, figure, RAW, figure if results.of(RAW, figure) else nearest)(results)


def record(results: Results) -> None:
    """The cases with many peers are left out: they would take the check minutes longer."""
    lines = ["# Instructions against raw verbs. Written by make bench-record; read by make bench-check."]
    for stack in (WEFT_MSG, WEFT_RDM):
        cases = [name.partition("/")[2] for name in results.samples
                 if name.startswith("instructions/") and results.of(stack, name)
                 and not name.endswith("-peers")]
        if not cases or not results.of(RAW, "instructions/inject"):
            raise Failure(f"the runs lack instruction counts of {stack.name} or of raw verbs")
        lines += [f"{stack.name}\t{case}\t{instruction_ratio(results, stack, case):.3f}"
                  for case in cases]
    RECORDED.write_text("\n".join(lines) + "\n")


def compare_with_recorded(results: Results) -> list[tuple[bool, str]]:
    """Return a verdict and its description for each recorded ratio."""
    stacks = {stack.name: stack for stack in (WEFT_MSG, WEFT_RDM)}
    verdicts = []
    for line in filter(str.strip, RECORDED.read_text().splitlines()[1:]):
        name, case, recorded = line.split("\t")
        try:
            measured = instruction_ratio(results, stacks[name], case)
        except KeyError:
            verdicts.append((False, f"{name} {case} was not measured"))
            continue
        verdicts.append((measured <= float(recorded) * TOLERANCE,
                         f"{name} {case} costs {measured:.3f}x raw verbs; recorded: {recorded}x"))
    return verdicts
