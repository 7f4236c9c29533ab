"""Lays results out as Markdown tables."""

import statistics
import unicodedata
from typing import Callable, Iterator

import host
from results import Results
from stacks import DIRECT, PORTABLE, RAW, UCX, UCX_MLX5, UCX_VERBS, WEFT_RDM, Stack
from targets import TARGETS

Cell = Callable[[Results, Stack, str], str]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def plain(results: Results, stack: Stack, figure: str) -> str:
    return number(results.value(stack, figure))


def ratio_to(base: Stack, results: Results, stack: Stack, figure: str) -> str:
    if stack is base or not results.of(base, figure) or not results.value(base, figure):
        return ""
    return f" ({results.value(stack, figure) / results.value(base, figure):.2f}x)"


def against_raw(results: Results, stack: Stack, figure: str) -> str:
    return plain(results, stack, figure) + ratio_to(RAW, results, stack, figure)


def against(bases: dict[Stack, Stack]) -> Cell:
    """Each of these stacks is shown with its ratio to its own base."""
    return lambda results, stack, figure: plain(results, stack, figure) + ratio_to(
        bases.get(stack, stack), results, stack, figure)


def with_spread(results: Results, stack: Stack, figure: str) -> str:
    samples, median = results.of(stack, figure), results.value(stack, figure)
    spread = f" ±{50 * (max(samples) - min(samples)) / median:.0f}%" if median else ""
    base = next((each for each in (RAW, WEFT_RDM) if results.of(each, figure)), stack)
    return number(median) + spread + ratio_to(base, results, stack, figure)


def against_rival(results: Results, stack: Stack, figure: str) -> str:
    ratios = host.turn_ratios(results, stack, figure)
    return plain(results, stack, figure) + (f" ({statistics.median(ratios):.2f}x)" if ratios else "")


SECTIONS: list[tuple[str, tuple[str, ...], Cell]] = [
    ("Instructions for each operation (and against raw verbs)", ("instructions/",), against_raw),
    ("The mix: instructions for each operation (and against UCX)", ("mix/",),
     against({WEFT_RDM: UCX})),
    ("Posts and signalled requests for each operation", ("posts/", "signalled/"), plain),
    ("Memory, in KiB", ("pinned-kib/", "resident-kib/"), plain),
    ("Wall clock: median ± half the range (and against raw verbs, or else weft RDM)",
     ("start-up", "first-message", "latency", "write-rate", "mpi-"), with_spread),
    ("Bandwidth in MB/s, by bytes: median ± half the range (and as above)", ("bandwidth/",),
     with_spread),
    ("Two rails on Soft-RoCE: median ± half the range", ("rails/",), with_spread),
    ("Within a host, in ns for each message (and against UCX in the same turn)", (host.PREFIX,),
     against_rival),
    ("Open MPI within a host, in ns for each message (and against its own shared memory)",
     (host.MPI_PREFIX,), against_rival),
    ("On the card model: instructions for each operation", ("card-instructions/",), plain),
    ("On the card model: the mix (direct against rc_mlx5, and portable against rc_verbs)",
     ("card-mix/",), against({DIRECT: UCX_MLX5, PORTABLE: UCX_VERBS})),
    ("On the card model: instructions that shared memory adds to a message through the device",
     ("card-shm/",), plain),
    ("On the card model: for each message, at both ends together", ("card-traffic/",), plain),
    ("On the card model: one endpoint with many peers", ("card-scale/",), plain),
    ("On the card model: instructions for a message, by peers", ("card-idle/",), plain),
    ("On the card model: all ranks connect at once", ("card-storm/",), plain),
    ("Other figures", (), plain),
]


def escaped(text: str) -> str:
    """Keep a label inside its cell. Half a surrogate pair, which JSON allows, can't be printed."""
    return "".join("\ufffd" if unicodedata.category(letter) in ("Cc", "Cs") else letter
                   for letter in text.replace("|", "\\|"))


def columns(text: str) -> int:
    """How wide a terminal shows it."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1
               for letter in text if not unicodedata.combining(letter))


def table(title: str, rows: list[list[str]]) -> Iterator[str]:
    rows = [[escaped(text) for text in row] for row in rows]
    widths = [max(map(columns, column)) for column in zip(*rows)]
    rule = ["-" * width for width in widths]
    yield f"\n## {title}\n"
    for row in [rows[0], rule, *rows[1:]]:
        cells = (text + " " * (width - columns(text)) for text, width in zip(row, widths))
        yield "| " + " | ".join(cells) + " |"


def figures_under(results: Results, prefixes: tuple[str, ...]) -> list[str]:
    if prefixes:
        return [name for prefix in prefixes for name in results.samples if name.startswith(prefix)]
    return [name for name in results.samples
            if not any(name.startswith(taken) for _, taken, _ in SECTIONS)]


def section(results: Results, title: str, prefixes: tuple[str, ...], cell: Cell) -> Iterator[str]:
    figures = figures_under(results, prefixes)
    if prefixes == ("bandwidth/",):
        figures.sort(key=lambda name: int(name.partition("/")[2]))
    stacks = [stack for stack in results.stacks()
              if any(results.of(stack, name) for name in figures)]
    rows = [[name.removeprefix(prefixes[0]) if len(prefixes) == 1 else name,
             *(cell(results, stack, name) if results.of(stack, name) else "" for stack in stacks)]
            for name in figures]
    heading = ["", *(stack.name for stack in stacks)]
    if cell is against_rival:
        heading.append("Turns")
        for row, name in zip(rows, figures):
            row.append(str(max(map(len, results.samples[name].values()))))
    if rows:
        yield from table(title, [heading, *rows])


def target_rows(results: Results) -> Iterator[list[str]]:
    for target in TARGETS:
        try:
            value = target.measure(results)
        except (KeyError, ZeroDivisionError):
            continue
        bound = f"at {'least' if target.is_floor else 'most'} {target.bound:,g}"
        yield [target.name, bound, f"{value:,.4g}", "met" if target.is_met(value) else "MISSED"]


def render(results: Results) -> str:
    lines = [line for each in SECTIONS for line in section(results, *each)]
    lines += table("Targets", [["", "Target", "Measured", ""], *target_rows(results)])
    return "\n".join(lines)
