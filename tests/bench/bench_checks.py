"""What the checks cost in a running agent, how soon they gate, and how fast their commands are.

NHC is no Debian package, so its figures are those recorded on the development machine: 69 ms for the
same 20 checks, and 400 ms with 2,000 processes. Needs root, to mount.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ansible_collections.nodemend.hpc.files.cli.nhc.conversion import convert
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.catalog import BUILT_IN

from tests.faulty_storage import fill, tmpfs
from tests.integration.loopback import BIN, Loopback
from tests.released import released
from tests.waiting import wait_for

TWENTY = """
* || check_fs_mount_rw -f /
* || check_fs_mount_rw -t proc -f /proc
* || check_fs_mount_rw -t tmpfs -f /dev/shm
* || check_fs_free / 1%
* || check_fs_used /dev/shm 99%
* || check_fs_ifree / 1k
* || check_hw_cpuinfo 1 {cpus} {cpus}
* || check_hw_physmem 1g 4t 5%
* || check_hw_swap 0 1t
* || check_hw_physmem_free 1m
* || check_hw_eth lo
* || check_ps_loadavg 5000
* || check_ps_service -u root nodemend-agent
* || check_ps_daemon nodemend-server root
* || check_ps_blacklist no-such-miner
* || check_ps_physmem 90%
* || check_file_test -r -w -x -d -k /tmp
* || check_file_stat -m 0666 -u 0 -t 1 -T 3 /dev/null
* || check_file_contents /etc/passwd '/^root:x:0:0:/'
* || check_cmd_status -r 0 true
"""
PACE, SWEEPS = 0.2, 40
MESSAGES = Path(__file__).parents[1] / "unit/checks/data/kernel-messages.tsv"


def cpu_seconds(pid):
    """Of all its threads, to the nanosecond, and of the commands that it has waited for."""
    children = processes.content(pid, "stat").rpartition(b") ")[2].split()[13:15]
    return time.clock_gettime(~pid << 3 | 2) + sum(map(int, children)) / processes.TICKS


def pss(pid):
    return int(processes.content(pid, "smaps_rollup").partition(b"\nPss:")[2].split()[0]) * 1024


@contextlib.contextmanager
def one_node(**agent):
    with (
        tempfile.TemporaryDirectory() as root,
        contextlib.redirect_stdout(None),
        Loopback(Path(root), nodes=("n1",), agent=agent) as cluster,
    ):
        yield cluster


def show(line):
    print(line, file=sys.__stdout__, flush=True)


def sweep_cost():
    checks = {kind.KIND: False for kind in BUILT_IN}
    for line in convert(TWENTY.format(cpus=os.cpu_count())):
        checks |= {name: {**settings, "interval": PACE, "gate": False} for name, settings in line.checks.items()}
    with one_node(checks=checks, sweep_interval=PACE) as cluster, contextlib.ExitStack() as stack:
        agent = cluster.daemons["n1"].pid
        for wanted, peer, target in ((0, 69, 7), (2000, 400, 40)):
            for _ in range(wanted - len(processes.pids())):
                sleeper = stack.enter_context(subprocess.Popen(["sleep", "600"]))
                stack.callback(sleeper.kill)
            time.sleep(2)
            before = cpu_seconds(agent)
            time.sleep(PACE * SWEEPS)
            cost = (cpu_seconds(agent) - before) / SWEEPS * 1000
            show(
                f"20 checks, {len(processes.pids())} processes: {cost:.1f} ms of CPU;"
                f" NHC {peer} ms, {peer / cost:.0f} times that; target {target} ms"
            )


def idle_cost(seconds=120):
    """Two minutes hold one run of each of the dear checks."""
    with one_node(sweep_interval=3) as cluster:
        time.sleep(2)
        family = [process.pid for process in cluster.forks_of("n1")]
        before = sum(map(cpu_seconds, family))
        time.sleep(seconds)
        share = (sum(map(cpu_seconds, family)) - before) / seconds
        memory = sum(map(pss, family)) / 1e6
        show(f"idle, with its spawner: {share:.3%} of a core, target 0.1%; {memory:.1f} MB, target 35")


def time_to_gate(rounds=2):
    with tempfile.TemporaryDirectory() as root, tmpfs(Path(root, "disk")) as disk, tmpfs(Path(root, "share")) as share:
        checks = {"disk": {"bounces": 99}, "share": {"kind": "mount", "path": str(share), "bounces": 99}}
        with one_node(sweep_interval=3, checks=checks, scratch_dir=str(disk / "scratch")) as cluster:
            faults = {
                "a full disk": (lambda: fill(disk), (disk / "filler").unlink),
                "a lost mount": (
                    lambda: subprocess.run(["umount", share], check=True),
                    lambda: subprocess.run(["mount", "-t", "tmpfs", "test", share], check=True),
                ),
            }
            for name, (cause, mend) in faults.items():
                times = []
                for _ in range(rounds):
                    cause()  # Just after a sweep, which is the worst moment.
                    started = time.monotonic()
                    wait_for(lambda: cluster.node("n1")["state"] == "gated", every=0.01)
                    times.append(time.monotonic() - started)
                    mend()
                    cluster.wait_for_node("n1", "ready")
                show(f"{name} gates the node in at most {max(times):.1f} s; target 5 s")


def one_shot(runs=15):
    """The command with the 20 checks, in turn with the last release's. Both have their bytecode, as on a host."""
    programs, times = (BIN / "nodemend", released().bin / "nodemend"), ([], [])
    with tempfile.TemporaryDirectory() as place:
        config, environment = Path(place, "checks.yml"), {"PATH": os.environ["PATH"], "PYTHONPYCACHEPREFIX": place}
        nhc = TWENTY.format(cpus=os.cpu_count()).encode()
        config.write_bytes(subprocess.check_output([programs[0], "import-nhc", "/dev/stdin"], input=nhc))
        for _ in range(runs):
            for program, own in zip(programs, times, strict=True):
                started = time.monotonic()
                done = subprocess.run(
                    [program, "check", "--config", config], env=environment, capture_output=True, check=False
                )
                own.append(time.monotonic() - started)
                assert b"cmd_status" in done.stdout, done
    ours, old = (statistics.median(own) * 1000 for own in times)
    show(f"nodemend check, 20 checks: {ours:.0f} ms; 0.1.0 {old:.0f} ms; ratio {ours / old:.2f} (target 0.5)")


def commands():
    def timed(*arguments, input=b"", runs=5):
        def once():
            started = time.monotonic()
            subprocess.run([BIN / "nodemend", *arguments], input=input, capture_output=True, check=False)
            return time.monotonic() - started

        return statistics.median(once() for _ in range(runs)) * 1000

    lines = [line.partition("\t")[2] for line in MESSAGES.read_text().splitlines() if "\t" in line]
    log = "".join(f"[{number:9.6f}] {lines[number % len(lines)]}\n" for number in range(200_000)).encode()
    show(f"nodemend check: {timed('check'):.0f} ms")
    show(f"classify-log, 1 line: {timed('classify-log', input=b'x'):.0f} ms")
    show(f"classify-log, 200,000 lines: {timed('classify-log', '--json', input=log, runs=3):.0f} ms")
    for copies in (1, 50):
        conf = TWENTY.format(cpus=2).encode() * copies
        show(f"import-nhc, {20 * copies} lines: {timed('import-nhc', '/dev/stdin', input=conf, runs=3):.0f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sweep_cost, time_to_gate, one_shot, commands, idle_cost)}
    for part in sys.argv[1:] or parts:
        parts[part]()
