"""Lays results out as Markdown tables."""

from typing import Callable, Iterator

from results import Results
from stacks import RAW, STACKS, WEFT_RDM, Stack
from targets import TARGETS

Cell = Callable[[Results, Stack, str], str]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def plain(results: Results, stack: Stack, figure: str) -> str:
    return number(results.value(stack, figure))


def against_raw(results: Results, stack: Stack, figure: str) -> str:
    text = plain(results, stack, figure)
    if stack is RAW or not results.of(RAW, figure):
        return text
    return f"{text} ({results.value(stack, figure) / results.value(RAW, figure):.2f}x)"


def with_spread(results: Results, stack: Stack, figure: str) -> str:
    samples, median = results.of(stack, figure), results.value(stack, figure)
    text = f"{number(median)} ±{50 * (max(samples) - min(samples)) / median:.0f}%"
    base = next((each for each in (RAW, WEFT_RDM) if results.of(each, figure)), stack)
    return text if base is stack else f"{text} ({median / results.value(base, figure):.2f}x)"


SECTIONS: list[tuple[str, tuple[str, ...], Cell]] = [
    ("Instructions for each operation (and against raw verbs)", ("instructions/",), against_raw),
    ("Posts and signalled requests for each operation", ("posts/", "signalled/"), plain),
    ("Memory, in KiB", ("pinned-kib/", "resident-kib/"), plain),
    ("Wall clock: median ± half the range (and against raw verbs, or else weft RDM)",
     ("start-up", "first-message", "latency", "write-rate", "mpi-"), with_spread),
    ("Bandwidth in MB/s, by bytes: median ± half the range (and as above)", ("bandwidth/",),
     with_spread),
]


def table(title: str, rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    rule = ["-" * width for width in widths]
    yield f"\n## {title}\n"
    for row in [rows[0], rule, *rows[1:]]:
        yield "| " + " | ".join(text.ljust(width) for text, width in zip(row, widths)) + " |"


def section(results: Results, title: str, prefixes: tuple[str, ...], cell: Cell) -> Iterator[str]:
    figures = [name for prefix in prefixes for name in results.samples if name.startswith(prefix)]
    if prefixes == ("bandwidth/",):
        figures.sort(key=lambda name: int(name.partition("/")[2]))
    stacks = [stack for stack in STACKS if any(results.of(stack, name) for name in figures)]
    rows = [[name.removeprefix(prefixes[0]) if len(prefixes) == 1 else name,
             *(cell(results, stack, name) if results.of(stack, name) else "" for stack in stacks)]
            for name in figures]
    if rows:
        yield from table(title, [["", *(stack.name for stack in stacks)], *rows])


def target_rows(results: Results) -> Iterator[list[str]]:
    for target in TARGETS:
        try:
            value = target.measure(results)
        except KeyError:
            continue
        bound = f"at {'least' if target.is_floor else 'most'} {target.bound:,g}"
        yield [target.name, bound, f"{value:,.4g}", "met" if target.is_met(value) else "MISSED"]


def render(results: Results) -> str:
    lines = [line for each in SECTIONS for line in section(results, *each)]
    lines += table("Targets", [["", "Target", "Measured", ""], *target_rows(results)])
    return "\n".join(lines)
