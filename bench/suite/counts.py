"""What the probes count: instructions, posts and memory."""

import re
import tempfile
from pathlib import Path
from typing import Sequence

from stacks import Failure, Figures, Stack, read_figures, run

CALLGRIND = ["valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no",
             "--collect-atstart=no"]
POST_CASES = ["inject", "send", "write", "send-chained", "write-chained"]


def dump(stack: Stack, command: Sequence[str], folder: Path) -> dict[str, tuple[Path, int]]:
    """Run a probe under callgrind. Return each case's file and its number of operations."""
    read_figures(stack, run(stack, [*CALLGRIND, f"--callgrind-out-file={folder}/dump", *command]))
    dumps = {}
    for path in sorted(folder.glob("dump.*"), key=lambda path: int(path.suffix[1:])):
        if label := re.search(r"Client Request: (\S+)/(\d+)", path.read_text(errors="replace")):
            dumps[label[1]] = (path, int(label[2]))
    return dumps


def total(path: Path) -> int:
    match = re.search(r"^totals: (\d+)", path.read_text(errors="replace"), re.M)
    if not match or match[1] == "0":
        raise Failure("callgrind counted nothing")
    return int(match[1])


def count_dumps(stack: Stack, command: Sequence[str]) -> Figures:
    """The instructions for each operation, by case."""
    with tempfile.TemporaryDirectory() as folder:
        return {case: total(path) / operations
                for case, (path, operations) in dump(stack, command, Path(folder)).items()}


def count(stack: Stack, *arguments: str) -> Figures:
    return {f"instructions/{case}": value
            for case, value in count_dumps(stack, [*stack.probe(), *arguments]).items()}


def instructions(stack: Stack) -> Figures:
    return count(stack, "cost")


def instructions_by_peers(stack: Stack) -> Figures:
    return count(stack, "peers", str(stack.most_peers)) if stack.has_tags else {}


def posts(stack: Stack) -> Figures:
    return read_figures(stack, run(stack, [*stack.probe(), "posts", *POST_CASES]))


def memory_by_peers(stack: Stack) -> Figures:
    if not stack.has_tags:
        return {}
    figures = read_figures(stack, run(stack, [*stack.probe(), "peers", str(stack.most_peers)]))
    return {name: value for name, value in figures.items() if "-kib/" in name}


def memory_in_flood(stack: Stack) -> Figures:
    if not stack.has_tags:
        return {}
    figures = read_figures(stack, run(stack, [*stack.probe(), "flood"]))
    return {name: value for name, value in figures.items() if "-kib/" in name}
