"""A stream of long messages over two links between Soft-RoCE devices. It needs weft-run's guest."""

import json
import os
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from stacks import WEFT_RDM, Failure, Figures, Stack, run, start, stop
from timing import LIMIT, MIB, is_listening

# Each link is a subnet. The sender has the device at its first end, and the receiver the other.
LINKS = {"one": "198.51.100", "two": "203.0.113"}
ENDS = {"send": 1, "recv": 2}
PORT, SIZE = 18517, 4 * MIB
RATE_MBIT = 40  # so that the links are the limit, and not the emulated processors


def shell(script: str) -> None:
    done = subprocess.run(["sh", "-ec", script], text=True, capture_output=True, check=False,
                          env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, timeout=LIMIT)
    if done.returncode:
        raise Failure(f"cannot set up the links: {done.stderr.strip()}")


def add_links() -> None:
    for link, subnet in LINKS.items():
        shell(f"ip link add {link}-send mtu 9000 type veth peer name {link}-recv mtu 9000")
        for end, host in ENDS.items():
            shell(f"""echo 1 >/proc/sys/net/ipv4/conf/{link}-{end}/accept_local
                      ip addr add {subnet}.{host}/24 dev {link}-{end}
                      ip link set {link}-{end} up
                      rdma link add rxe-{link}-{end} type rxe netdev {link}-{end}""")
    shell("""for port in /sys/class/infiniband/rxe-*/ports/1; do
               until grep -q ACTIVE $port/state && grep -qs 0000:ffff: $port/gids/[0-3]; do
                 sleep 0.1
               done
             done""")


def shape(qdisc: str) -> None:
    for link in LINKS:
        for end in ENDS:
            shell(f"tc qdisc replace dev {link}-{end} root {qdisc}")


def bytes_sent() -> list[int]:
    return [int(Path(f"/sys/class/net/{link}-send/statistics/tx_bytes").read_text())
            for link in LINKS]


def at_end(end: str, rails: int) -> tuple[Stack, list[str]]:
    devices = ",".join(f"rxe-{link}-{end}" for link in LINKS)
    return (replace(WEFT_RDM, settings=(f"FI_WEFT_DEVICE={devices}", f"FI_WEFT_RAILS={rails}")),
            ["util/perf/weft-perf", "bandwidth", "--quiet", "--provider=weft", "--wait=sleep",
             f"--port={PORT}", f"--source={LINKS['one']}.{ENDS[end]}"])


def stream(rails: int, messages: int, window: int) -> float:
    """In MB/s. The ends sleep, which leaves the guest's processors to Soft-RoCE."""
    server = start(*at_end("recv", rails))
    try:
        deadline = time.monotonic() + LIMIT
        while not is_listening(PORT):
            if server.poll() is not None or time.monotonic() > deadline:
                raise Failure("the server of weft-perf did not start")
            time.sleep(0.2)
        stack, command = at_end("send", rails)
        output = run(stack, [*command, "--op=tagged", f"--size={SIZE}", f"--window={window}",
                             f"--iterations={messages}", "--json=-",
                             f"{LINKS['one']}.{ENDS['recv']}"], LIMIT)
    finally:
        stop(server)
    return float(json.loads(output)["results"][0]["average_bytes_per_s"]) / 1e6


def measure(repeats: int) -> list[Figures]:
    if not os.environ.get("WEFT_RUN_GUEST"):
        raise Failure("it changes the network, so it runs only in weft-run's guest")
    add_links()
    samples = []
    for _ in range(repeats):
        shape("noqueue")
        before = bytes_sent()
        stream(2, messages=100, window=2)
        sent = [after - was for after, was in zip(bytes_sent(), before)]
        shape(f"netem rate {RATE_MBIT}mbit limit 100000")
        samples.append({
            **{f"rails/percent-on-link-{link}": 100 * each / sum(sent)
               for link, each in zip(LINKS, sent)},
            **{f"rails/shaped-mb-per-s-with-{rails}": stream(rails, messages=8, window=1)
               for rails in (1, 2)}})
    return samples
