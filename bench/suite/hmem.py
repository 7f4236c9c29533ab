"""What FI_HMEM adds to the instructions of host traffic. Run it from the build folder."""

import sys
from dataclasses import replace

from counts import count_dumps
from mix import made_fair
from stacks import DIRECT, MSG_DIRECT, PORTABLE, WEFT_RDM, Failure, Stack

MOST = 10
# These take several steps, each of which tests a flag, so they are shown and not judged.
LONG = ("send-256k", "put-16k", "get-16k")
HMEM = ("WEFT_BENCH_HMEM=1", "FI_WEFT_HMEM=yes")
LOCAL = replace(WEFT_RDM, name="shared memory", settings=("FI_WEFT_DEVICE=shm",))
RUNS = [(stack, [*stack.probe(), "cost"]) for stack in (DIRECT, PORTABLE, MSG_DIRECT)] + [
    (DIRECT, ["bench/probe-mix", "mpi"]), (DIRECT, ["bench/probe-mix", "shmem"])]


def compare(stack: Stack, command: list[str]) -> float:
    """Print each case without FI_HMEM and with it, and return the most that it adds."""
    stack = made_fair(stack)
    plain = count_dumps(stack, command)
    hmem = count_dumps(replace(stack, settings=stack.settings + HMEM), command)
    print(f"{stack.name}: {' '.join(command)}")
    for case, count in plain.items():
        print(f"  {case:20}{count:10.1f}{hmem[case]:10.1f}{hmem[case] - count:+8.1f}", flush=True)
    return max(hmem[case] - count for case, count in plain.items() if case not in LONG)


def main() -> int:
    try:
        most = max(compare(stack, command) for stack, command in RUNS)
        # These vary between runs by more than the limit, so they are shown and not judged.
        compare(LOCAL, ["bench/probe-mix", "mpi"])
    except Failure as failure:
        print(failure, file=sys.stderr)
        return 1
    print(f"FI_HMEM adds at most {most:.1f} instructions to a short operation on a card; "
          f"the limit is {MOST}")
    return round(most) > MOST


if __name__ == "__main__":
    sys.exit(main())
