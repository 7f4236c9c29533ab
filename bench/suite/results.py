"""The samples of a benchmark run, and the file that keeps them."""

import json
import statistics
from pathlib import Path

from stacks import Figures, Stack

FORMAT, VERSION = "weft-bench", 1


class Results:
    def __init__(self, path: Path | None = None) -> None:
        """With a path, they are saved there as they come, so a run that is cut short loses little."""
        self.path = path
        self.samples: dict[str, dict[str, list[float]]] = {}  # by figure, then by stack

    def add(self, stack: Stack, figures: Figures) -> None:
        for figure, value in figures.items():
            self.samples.setdefault(figure, {}).setdefault(stack.name, []).append(value)
        if self.path:
            saved = {"format": FORMAT, "version": VERSION, "samples": self.samples}
            self.path.write_text(json.dumps(saved, indent=1) + "\n")

    def of(self, stack: Stack, figure: str) -> list[float]:
        return self.samples.get(figure, {}).get(stack.name, [])

    def value(self, stack: Stack, figure: str) -> float:
        """Raises KeyError if it was not measured."""
        samples = self.samples[figure][stack.name]
        # A late device adds polls to a count, and nothing takes any away.
        return min(samples) if figure.startswith("instructions/") else statistics.median(samples)

    def load(self, path: Path) -> None:
        """Add a saved run's samples to these."""
        saved = json.loads(path.read_text())
        try:
            if (saved["format"], saved["version"]) != (FORMAT, VERSION):
                raise ValueError(f"not version {VERSION} of the {FORMAT} format")
            for figure, stacks in saved["samples"].items():
                for name, samples in stacks.items():
                    self.samples.setdefault(figure, {}).setdefault(name, []).extend(
                        map(float, samples))
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError("not saved by make bench") from error
