"""weft's benchmark. Run it from the build folder: see docs/performance.md."""

import argparse
import io
import signal
import subprocess
import sys
from pathlib import Path
from typing import Callable

import counts
import host
import hotspots
import report
import targets
import timing
from results import Results
from stacks import CONDA, RAW, STACKS, UCX, WEFT_MSG, WEFT_RDM, Failure, Figures, Stack, say

Part = Callable[[Stack], Figures]

COUNTED: dict[str, Part] = {
    "instructions": counts.instructions,
    "peers": counts.instructions_by_peers,
    "posts": counts.posts,
    "memory": counts.memory_by_peers,
    "flood": counts.memory_in_flood,
}
TIMED: dict[str, Part] = {
    "start-up": timing.start_up,
    "latency": timing.latency,
    "bandwidth": timing.bandwidth,
    "chaining": timing.chaining,
    "mpi": timing.mpi,
}
PARTS = COUNTED | TIMED
BY_WORD = {"raw": RAW, "msg": WEFT_MSG, "rdm": WEFT_RDM, "ucx": UCX} | {
    stack.provider.rpartition("_")[2]: stack for stack in STACKS if "verbs" in stack.provider}
WITHOUT_CONDA = "leaving out UCX, and using the system's libfabric: WEFT_CONDA is not set"


def measure(results: Results, part: str, stacks: list[Stack]) -> list[str]:
    """Return a line for each stack on which the part failed."""
    failures = []
    for stack in stacks:
        try:
            figures = PARTS[part](stack)
        except Failure as failure:
            failures.append(f"{part} failed on {stack.name}: {failure}")
            say(failures[-1])
            continue
        results.add(stack, figures)
        if figures:
            say(f"measured {part} on {stack.name}")
    return failures


def run_on_device(options: argparse.Namespace) -> int:
    stacks = [BY_WORD[word] for word in options.stack or []] or STACKS
    if not CONDA and UCX in stacks:
        say(WITHOUT_CONDA)
        stacks = [stack for stack in stacks if stack is not UCX]
    results, failures = Results(options.output), []
    if options.resume:
        results.extend(load([options.output]).samples)
    for part in options.part:
        # The stacks take turns, in alternating order, so that a slow spell falls on all alike.
        for repeat in range(options.repeats if part in TIMED else 1):
            failures += measure(results, part, stacks[::-1] if repeat % 2 else stacks)
    print(report.render(results), *failures, sep="\n")
    return 1 if failures else 0


def hand_to_device(options: argparse.Namespace, parts: list[str], resume: bool) -> int:
    """Run the parts under weft-run, which boots a guest if there is no device."""
    folder = options.output.resolve().parent
    share = [] if folder.is_relative_to(Path.cwd()) else ["--share", folder]
    # An interrupt reaches weft-run too, which must be left to clear its guest away.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([
        "util/run/weft-run", *share, "python3", "-B", Path(__file__).resolve().parent, "device",
        "--part", *parts, *(["--stack", *options.stack] if options.stack else []),
        f"--repeats={options.repeats}", f"--output={options.output}",
        *(["--resume"] if resume else [])])


def run_benchmark(options: argparse.Namespace) -> int:
    if options.repeats < 1:
        raise Failure(f"--repeats takes a whole number from 1, not {options.repeats}")
    parts = options.part or [*([] if options.stack else ["host"]), *PARTS]
    results, failures, status = Results(options.output), [], 0
    if "host" in parts:
        if not CONDA:
            say(WITHOUT_CONDA)
        try:
            host.measure(results, options.repeats, options.brief)
        except Failure as failure:
            failures.append(f"host failed: {failure}")
            say(failures[-1])
    if on_device := [part for part in parts if part in PARTS]:
        status = hand_to_device(options, on_device, resume=bool(results.samples))
    else:
        print(report.render(results))
    for line in failures:
        print(line)
    return status or (1 if failures else 0)


def count_weft(results: Results) -> None:
    measure(results, "instructions", [WEFT_RDM, WEFT_MSG, RAW])


def run_check(options: argparse.Namespace) -> int:
    """Print TAP."""
    results = Results(Path("bench/check.json"))
    count_weft(results)
    if not all(passed for passed, _ in targets.compare_with_recorded(results)):
        say("counting again, in case a busy machine added polls")
        count_weft(results)
    verdicts = targets.compare_with_recorded(results)
    for part in ("posts", "start-up", "latency"):
        verdicts.append((not measure(results, part, [WEFT_RDM]), f"the {part} benchmark runs"))
    say(report.render(results))
    print(f"1..{len(verdicts)}")
    for number, (passed, text) in enumerate(verdicts, 1):
        print(f"{'ok' if passed else 'not ok'} {number} - {text}")
    return 0 if all(passed for passed, _ in verdicts) else 1


def load(paths: list[Path]) -> Results:
    results = Results()
    for path in paths:
        try:
            results.load(path)
        except (OSError, ValueError, OverflowError) as error:
            raise Failure(f"cannot read {path}: {error}") from error
    return results


def run_record(options: argparse.Namespace) -> int:
    targets.record(load(options.file))
    return 0


def run_report(options: argparse.Namespace) -> int:
    print(report.render(load(options.file)))
    return 0


def run_profile(options: argparse.Namespace) -> int:
    for word in options.stack or ["rdm"]:
        arguments = ["peers"] if options.case == ["peers"] else ["cost", *options.case]
        hotspots.show(BY_WORD[word], arguments, Path("bench/profile", word))
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/suite", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, action: Callable[[argparse.Namespace], int],
            summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary)
        command.set_defaults(action=action)
        return command

    run = add("run", run_benchmark, "compare the stacks")
    run.add_argument("--part", nargs="+", choices=["host", *PARTS])
    run.add_argument("--brief", action="store_true",
                     help="give the host part one turn of one round, to see that it runs")
    device = add("device", run_on_device, "the parts of run that need a device; use weft-run")
    device.add_argument("--part", nargs="+", choices=PARTS, default=list(PARTS))
    device.add_argument("--resume", action="store_true", help="keep the output's samples")
    for command in (run, device):
        command.add_argument("--stack", nargs="+", choices=BY_WORD, help="on the device")
        command.add_argument("--repeats", type=int, default=5, help="of each wall-clock figure")
        command.add_argument("--output", type=Path, default=Path("bench/results.json"))
    add("check", run_check, "compare weft's instruction ratios with the recorded ones")
    record = add("record", run_record, "record the instruction ratios of saved runs")
    record.add_argument("file", nargs="+", type=Path)
    add("report", run_report, "print saved runs").add_argument("file", nargs="+", type=Path)
    profile = add("profile", run_profile, "show instructions by function")
    profile.add_argument("case", nargs="*", help='cases of the probe, or "peers"')
    profile.add_argument("--stack", nargs="+", choices=BY_WORD)
    options = parser.parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # the tables are Markdown, whatever the locale
    try:
        return int(options.action(options))
    except Failure as failure:
        say(f"bench: {failure}")
        return 1


if __name__ == "__main__":
    sys.exit(main())
