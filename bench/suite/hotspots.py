"""Shows which functions a stack's instructions go to."""

import re
from collections import Counter
from pathlib import Path

from counts import dump
from stacks import Stack


def by_function(path: Path) -> Counter[str]:
    """Each function's own instructions, with those of the code inlined into it."""
    names: dict[str, str] = {}
    costs: Counter[str] = Counter()
    function, is_call = "", False
    for line in path.read_text(errors="replace").splitlines():
        if match := re.match(r"(c?(fn|ob))=(\(\d+\)) ?(.*)", line):
            name = names.setdefault(match[2] + match[3], match[4])
            if match[1] == "ob":
                names["object"] = Path(name).name
            elif match[1] == "fn":
                # A stripped library's functions have only addresses.
                function = names["object"] if name.startswith("0x") else name
        elif match := re.match(r"[-+*\d]\S* (\d+)", line):
            costs[function] += 0 if is_call else int(match[1])
        is_call = line.startswith("calls=")
    return costs


def show(stack: Stack, command: list[str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("dump*"):
        old.unlink()
    for case, (path, operations) in dump(stack, command, folder).items():
        costs = by_function(path)
        print(f"\n{stack.name}, {case}: {costs.total() / operations:.1f} instructions ({path})")
        for function, cost in costs.most_common():
            if cost / operations >= 0.5:
                print(f"{cost / operations:9.1f}  {function}")
