"""The recorded instruction ratios, which weft must not slip from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from results import Results
from stacks import CARD_RAW, DIRECT, PORTABLE, RAW, WEFT_MSG, WEFT_RDM, Failure, Stack

TOLERANCE = 1.10
Verdict = tuple[bool, str]


@dataclass(frozen=True)
class Guard:
    path: Path
    heading: str
    stacks: list[Stack]
    prefix: str  # of the figures that it guards
    base: Callable[[Results, str], float]  # raw verbs' count for a case

    def ratio(self, results: Results, stack: Stack, case: str) -> float:
        return results.value(stack, self.prefix + case) / self.base(results, case)

    def lines(self, results: Results, stack: Stack) -> list[str]:
        """The cases with many peers are left out: they would take the check minutes longer."""
        cases = [name.removeprefix(self.prefix) for name in results.samples
                 if name.startswith(self.prefix) and results.of(stack, name)
                 and not name.endswith("-peers")]
        if not cases:
            raise KeyError(stack.name)
        return [f"{stack.name}\t{case}\t{self.ratio(results, stack, case):.3f}" for case in cases]

    def record(self, results: Results) -> None:
        try:
            lines = [line for stack in self.stacks for line in self.lines(results, stack)]
        except KeyError as error:
            raise Failure("the runs lack instruction counts of weft or of raw verbs") from error
        self.path.write_text("\n".join([f"# {self.heading}", *lines]) + "\n")

    def compare(self, results: Results) -> list[Verdict]:
        """Return a verdict and its description for each recorded ratio."""
        stacks = {stack.name: stack for stack in self.stacks}
        verdicts = []
        for line in filter(str.strip, self.path.read_text().splitlines()[1:]):
            name, case, recorded = line.split("\t")
            try:
                measured = self.ratio(results, stacks[name], case)
            except KeyError:
                verdicts.append((False, f"{name} {case} was not measured"))
                continue
            verdicts.append((measured <= float(recorded) * TOLERANCE,
                             f"{name} {case} costs {measured:.3f}x raw verbs; recorded: {recorded}x"))
        return verdicts


def nearest_raw(results: Results, case: str) -> float:
    """The same case on raw verbs, or the nearest that raw verbs has."""
    if not results.of(RAW, f"instructions/{case}"):
        case = "empty-poll" if case.startswith("empty-poll") else "inject"
    return results.value(RAW, f"instructions/{case}")


FOLDER = Path(__file__).parent.parent
DEVICE = Guard(FOLDER / "ratios.tsv", "Instructions against raw verbs. "
               "Written by make bench-record; read by make bench-check.",
               [WEFT_MSG, WEFT_RDM], "instructions/", nearest_raw)
MIX = Guard(FOLDER / "mix-ratios.tsv", "Instructions against raw verbs' inject, on the card model. "
            "Written by make bench-record-mix; read by make bench-check.",
            [DIRECT, PORTABLE], "card-mix/",
            lambda results, _: results.value(CARD_RAW, "card-instructions/inject"))
