"""weft's benchmark. Run it from the build folder: see docs/performance.md."""

import argparse
import io
import signal
import subprocess
import sys
from pathlib import Path
from typing import Callable

import card
import counts
import guard
import host
import hotspots
import mix
import rails
import report
import timing
from results import Results
from stacks import (CONDA, DIRECT, PORTABLE, RAW, STACKS, UCX, UCX_MLX5, UCX_VERBS, WEFT_MSG, WEFT_RDM,
                    Failure, Figures, Stack, say)

Part = Callable[[Stack], Figures]

COUNTED: dict[str, Part] = {
    "instructions": counts.instructions,
    "mix": mix.on_device,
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
CARD_BY_WORD = {"direct": DIRECT, "portable": PORTABLE, "rc_verbs": UCX_VERBS, "rc_mlx5": UCX_MLX5}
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


def under_weft_run(own_options: list[str], arguments: list[str]) -> int:
    """Run this suite under weft-run, which boots a guest if there is no device."""
    # An interrupt reaches weft-run too, which must be left to clear its guest away.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(["util/run/weft-run", *own_options, "python3", "-B",
                            Path(__file__).resolve().parent, *arguments])


def sharing(output: Path) -> list[str]:
    folder = output.resolve().parent
    return [] if folder.is_relative_to(Path.cwd()) else ["--share", str(folder)]


def run_rails(options: argparse.Namespace) -> int:
    results = Results(options.output)
    if options.resume:
        results.extend(load([options.output]).samples)
    for figures in rails.measure(options.repeats):
        results.add(WEFT_RDM, figures)
    return 0


def measure_rails(options: argparse.Namespace, results: Results) -> list[str]:
    """It makes devices of its own, so it has a guest to itself."""
    if under_weft_run(["--guest", *sharing(options.output)], [
            "rails", f"--repeats={options.repeats}", f"--output={options.output}",
            *(["--resume"] if results.samples else [])]):
        return ["rails failed"]
    results.samples = load([options.output]).samples
    return []


def hand_to_device(options: argparse.Namespace, parts: list[str], resume: bool) -> int:
    return under_weft_run(sharing(options.output), [
        "device", "--part", *parts, *(["--stack", *options.stack] if options.stack else []),
        f"--repeats={options.repeats}", f"--output={options.output}",
        *(["--resume"] if resume else [])])


def run_benchmark(options: argparse.Namespace) -> int:
    if options.repeats < 1:
        raise Failure(f"--repeats takes a whole number from 1, not {options.repeats}")
    parts = options.part or [*([] if options.stack else ["host", "card", "rails"]), *PARTS]
    results, failures, status = Results(options.output), [], 0
    if not CONDA and {"host", "card", "card-mix"} & set(parts):
        say(WITHOUT_CONDA)
    if "host" in parts:
        try:
            host.measure(results, options.repeats, options.brief)
        except Failure as failure:
            failures.append(f"host failed: {failure}")
            say(failures[-1])
    for part, jobs in card.parts(options.brief).items():
        if part in parts or "card" in parts:
            failures += card.measure(results, part, jobs)
    if "rails" in parts:
        failures += measure_rails(options, results)
    if on_device := [part for part in parts if part in PARTS]:
        status = hand_to_device(options, on_device, resume=bool(results.samples))
    else:
        print(report.render(results))
    for line in failures:
        print(line)
    return status or (1 if failures else 0)


def compare(ratios: guard.Guard, results: Results,
            count: Callable[[], object]) -> list[guard.Verdict]:
    count()
    if not all(passed for passed, _ in ratios.compare(results)):
        say("counting again, in case a busy machine added polls")
        count()
    return ratios.compare(results)


def print_tap(results: Results, verdicts: list[guard.Verdict]) -> int:
    say(report.render(results))
    print(f"1..{len(verdicts)}")
    for number, (passed, text) in enumerate(verdicts, 1):
        print(f"{'ok' if passed else 'not ok'} {number} - {text}")
    return 0 if all(passed for passed, _ in verdicts) else 1


def run_check(options: argparse.Namespace) -> int:
    results = Results(Path("bench/check.json"))
    verdicts = compare(guard.DEVICE, results,
                       lambda: measure(results, "instructions", [WEFT_RDM, WEFT_MSG, RAW]))
    for part in ("posts", "start-up", "latency"):
        verdicts.append((not measure(results, part, [WEFT_RDM]), f"the {part} benchmark runs"))
    return print_tap(results, verdicts)


def run_check_mix(options: argparse.Namespace) -> int:
    results = Results()
    return print_tap(results, compare(guard.MIX, results,
                                      lambda: card.measure(results, "card-mix", card.guard_jobs())))


def run_record_mix(options: argparse.Namespace) -> int:
    results = Results()
    if card.measure(results, "card-mix", card.guard_jobs()):
        raise Failure(f"{guard.MIX.path.name} is left as it was")
    guard.MIX.record(results)
    print(report.render(results))
    return 0


def load(paths: list[Path]) -> Results:
    results = Results()
    for path in paths:
        try:
            results.load(path)
        except (OSError, ValueError, OverflowError) as error:
            raise Failure(f"cannot read {path}: {error}") from error
    return results


def run_record(options: argparse.Namespace) -> int:
    guard.DEVICE.record(load(options.file))
    return 0


def run_report(options: argparse.Namespace) -> int:
    print(report.render(load(options.file)))
    return 0


def run_profile(options: argparse.Namespace) -> int:
    for word in options.stack or ["rdm"]:
        stack = (BY_WORD | CARD_BY_WORD)[word]
        if options.mix:
            stack, command = mix.made_fair(stack), [*mix.command(stack, options.mix), *options.case]
        else:
            command = [*stack.probe(), *([] if options.case == ["peers"] else ["cost"]), *options.case]
        hotspots.show(stack, command, Path("bench/profile", word))
    return 0


def run_profile_where_it_can(options: argparse.Namespace) -> int:
    """Stacks on the card model run natively, and the rest under weft-run."""
    if options.here or set(options.stack or ["rdm"]) <= set(CARD_BY_WORD):
        return run_profile(options)
    if set(options.stack or []) & set(CARD_BY_WORD):
        raise Failure("profile the stacks of the card model apart from those of the device")
    return under_weft_run([], [*sys.argv[1:], "--here"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/suite", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, action: Callable[[argparse.Namespace], int],
            summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary)
        command.set_defaults(action=action)
        return command

    run = add("run", run_benchmark, "compare the stacks")
    run.add_argument("--part", nargs="+", choices=["host", "card", *card.parts(), "rails", *PARTS],
                     help="card stands for all the parts on the card model")
    run.add_argument("--brief", action="store_true",
                     help="give the native parts few turns, peers and ranks, to see that they run")
    device = add("device", run_on_device, "the parts of run that need a device; use weft-run")
    device.add_argument("--part", nargs="+", choices=PARTS, default=list(PARTS))
    in_guest = add("rails", run_rails, "the part of run that needs a guest; use weft-run --guest")
    for command in (device, in_guest):
        command.add_argument("--resume", action="store_true", help="keep the output's samples")
    for command in (run, device):
        command.add_argument("--stack", nargs="+", choices=BY_WORD, help="on the device")
    for command in (run, device, in_guest):
        command.add_argument("--repeats", type=int, default=5, help="of each wall-clock figure")
        command.add_argument("--output", type=Path, default=Path("bench/results.json"))
    add("check", run_check, "compare weft's instruction ratios with the recorded ones")
    add("check-mix", run_check_mix, "do the same for the mix, on the card model")
    add("record-mix", run_record_mix, "count the mix on the card model, and record its ratios")
    record = add("record", run_record, "record the instruction ratios of saved runs")
    record.add_argument("file", nargs="+", type=Path)
    add("report", run_report, "print saved runs").add_argument("file", nargs="+", type=Path)
    profile = add("profile", run_profile_where_it_can, "show instructions by function")
    profile.add_argument("case", nargs="*", help='cases of the probe, or "peers"')
    profile.add_argument("--stack", nargs="+", choices=BY_WORD | CARD_BY_WORD)
    profile.add_argument("--mix", choices=mix.CASES, help="the cases are this client's, in the mix")
    profile.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # the tables are Markdown, whatever the locale
    # The probes are in sessions of their own, so they end only if this unwinds.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return int(options.action(options))
    except Failure as failure:
        say(f"bench: {failure}")
        return 1


if __name__ == "__main__":
    sys.exit(main())
