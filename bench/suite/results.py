"""The samples of a benchmark run, and the file that keeps them."""

import json
import math
import re
import statistics
from pathlib import Path
from typing import Any

from stacks import HOST_ONLY, ON_CARD, STACKS, Failure, Figures, Stack

FORMAT, VERSION = "weft-bench", 1
COUNTS = ("instructions/", "mix/", "card-instructions/", "card-mix/")

Samples = dict[str, dict[str, list[float]]]  # by figure, then by stack


def refusal(field: str, value: object, wanted: str) -> ValueError:
    shown = "missing" if value is None else json.dumps(value, ensure_ascii=False)[:60]
    return ValueError(f"not saved by make bench: {field} is {shown}; it must be {wanted}")


def checked_object(field: str, value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise refusal(field, value, "an object")
    return value


def checked_samples(field: str, value: object) -> list[float]:
    if not isinstance(value, list) or not all(
            type(sample) in (int, float) and 0 <= sample < math.inf for sample in value):
        raise refusal(field, value, "a list of numbers, none below 0")
    return [float(sample) for sample in value]


class Results:
    def __init__(self, path: Path | None = None) -> None:
        """With a path, they are saved there as they come, so a run that is cut short loses little."""
        self.path = path
        self.samples: Samples = {}

    def add(self, stack: Stack, figures: Figures) -> None:
        self.extend({figure: {stack.name: [value]} for figure, value in figures.items()})

    def extend(self, samples: Samples) -> None:
        for figure, by_stack in samples.items():
            for name, values in by_stack.items():
                self.samples.setdefault(figure, {}).setdefault(name, []).extend(values)
        if self.path:
            saved = {"format": FORMAT, "version": VERSION, "samples": self.samples}
            try:
                self.path.write_text(json.dumps(saved, indent=1) + "\n")
            except OSError as error:
                raise Failure(f"cannot write {self.path}: {error.strerror}") from error

    def stacks(self) -> list[Stack]:
        """The usual ones, and then any others that a saved run names."""
        known = STACKS + HOST_ONLY + ON_CARD
        usual = [stack.name for stack in known]
        names = dict.fromkeys(name for by_stack in self.samples.values() for name in by_stack)
        return known + [Stack(name, "") for name in names if name not in usual]

    def of(self, stack: Stack, figure: str) -> list[float]:
        return self.samples.get(figure, {}).get(stack.name, [])

    def value(self, stack: Stack, figure: str) -> float:
        """Raises KeyError if it was not measured."""
        samples = self.samples[figure][stack.name]
        # A late device adds polls to a count, and nothing takes any away.
        return min(samples) if figure.startswith(COUNTS) else statistics.median(samples)

    def load(self, path: Path) -> None:
        """Add a saved run's samples to these."""
        saved = checked_object("the file", json.loads(path.read_bytes()))
        if saved.get("format") != FORMAT:
            raise refusal('"format"', saved.get("format"), f'"{FORMAT}"')
        if type(saved.get("version")) not in (int, float):
            raise refusal('"version"', saved.get("version"), "a number")
        if saved["version"] != VERSION:
            raise ValueError(f"it is version {saved['version']}, not version {VERSION}, "
                             f"of the {FORMAT} format")
        for figure, stacks in checked_object('"samples"', saved.get("samples")).items():
            if figure.startswith("bandwidth/") and not re.fullmatch("bandwidth/[0-9]+", figure):
                raise refusal("a figure's name", figure, "bandwidth/ and a number of bytes")
            for name, value in checked_object(f'"{figure}"', stacks).items():
                if samples := checked_samples(f'"{name}" of "{figure}"', value):
                    self.samples.setdefault(figure, {}).setdefault(name, []).extend(samples)
