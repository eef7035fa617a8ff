"""Hardware that no test machine has, as stand-in trees of /proc and /sys and a stand-in nvidia-smi."""

import json
import shutil
import time
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.checks import inventory
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.kinds import clock
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.jobs import JobSpec

from tests.checking import check, host, look, write_script, write_tree

H100 = (Path(__file__).with_name("data") / "nvidia-smi-h100.xml").read_text()
"""Recorded on a healthy H100 with driver 580, its serial numbers replaced."""
CPUS, GIB = "sys/devices/system/cpu", 1 << 30


def meminfo(total=256, available=200):
    lines = {"MemTotal": total, "MemAvailable": available, "SwapTotal": 0, "SwapFree": 0}
    return {"proc/meminfo": "\n".join(f"{key}: {int(gib * 2**20)} kB" for key, gib in lines.items())}


def gpu_on_bus(slot, vendor="0x10de", kind="0x030200"):
    return {f"sys/bus/pci/devices/{slot}/vendor": vendor, f"sys/bus/pci/devices/{slot}/class": kind}


def test_a_node_with_768_threads_is_counted_right_in_a_few_reads(tmp_path, monkeypatch):
    files = {f"{CPUS}/online": "0-767", **meminfo()}
    for cpu in range(768):
        core, first = cpu % 384, cpu % 384 // 192 * 192
        files[f"{CPUS}/cpu{cpu}/topology/thread_siblings_list"] = f"{core},{core + 384}"
        files[f"{CPUS}/cpu{cpu}/topology/core_siblings_list"] = f"{first}-{first + 191},{first + 384}-{first + 575}"
    node, reads, read = host(write_tree(tmp_path, files)), [], inventory.read_optional
    monkeypatch.setattr(inventory, "read_optional", lambda path: reads.append(path) or read(path))
    assert look("hardware", node, sockets=2, cores=384, threads=768)[0] == "pass"
    assert len(reads) == 6
    assert look("hardware", node, threads=384) == ("fail", "the node has 768 threads, expected 384")


def test_cores_of_two_widths_are_counted_one_by_one(tmp_path):
    siblings = ["0-1", "0-1", "2-3", "2-3", "4", "5"]
    files = {f"{CPUS}/cpu{cpu}/topology/thread_siblings_list": text for cpu, text in enumerate(siblings)}
    write_tree(tmp_path, {**files, f"{CPUS}/online": "0-5", f"{CPUS}/cpu0/topology/core_siblings_list": "0-5"})
    assert inventory.count_cores(host(tmp_path)) == (1, 4)


def test_less_than_the_baseline_is_a_fault_and_more_is_not(tmp_path):
    files = {f"{CPUS}/online": "0-7", **meminfo(), **gpu_on_bus("a"), **gpu_on_bus("b")}
    node = host(write_tree(tmp_path, {**files, **gpu_on_bus("bmc", "0x1a03", "0x030000")}), state_dir=tmp_path)
    (tmp_path / "baseline.json").write_text(json.dumps(vars(inventory.take_inventory(node))))
    write_tree(tmp_path, {f"{CPUS}/online": "0-15", **meminfo(total=255)})
    assert look("hardware", node)[0] == "pass"
    write_tree(tmp_path, {f"{CPUS}/online": "0-2,4-7", **meminfo(total=240)})
    shutil.rmtree(tmp_path / "sys/bus/pci/devices/b")
    assert look("hardware", node) == (
        "fail",
        "the node has 7 threads, the baseline has 8; 1 gpus, the baseline has 2;"
        " 240 GiB of memory, the baseline has 256 GiB",
    )


def test_short_memory_is_a_fault_only_if_no_job_explains_it(tmp_path):
    write_tree(tmp_path, meminfo(total=4096, available=0.5))
    status, message = look("memory", host(tmp_path))
    assert status == "fail"
    assert message.startswith("512 MiB of memory available, needs 1 GiB; the largest process outside jobs is")
    assert look("memory", host(tmp_path, jobs=["7.1"]))[0] == "pass"
    assert look("memory", host(tmp_path, jobs=["7.1"]), excuse_jobs=False)[0] == "fail"
    write_tree(tmp_path, {"proc/spl/kstat/zfs/arcstats": f"hits 4 1\nsize    4    {100 * GIB}"})
    assert look("memory", host(tmp_path))[0] == "pass"


def test_a_job_does_not_excuse_memory_that_other_processes_hold(tmp_path):
    write_tree(tmp_path, meminfo(total=0.01, available=0))
    assert look("memory", host(tmp_path, jobs=["7.1"]))[0] == "fail"


def test_a_job_needs_room_in_memory_but_may_ask_for_all_of_it(tmp_path):
    memory, node = check("memory"), host(write_tree(tmp_path, meminfo(available=250)))
    assert memory.no_room(JobSpec("/", memory=256 * GIB), node, memory.run(node)) is None
    write_tree(tmp_path, meminfo(available=20))
    refusal = memory.no_room(JobSpec("/", memory=100 * GIB), node, memory.run(node))
    assert refusal == "20 GiB of memory available, the job needs 100 GiB"


@pytest.mark.parametrize(
    ("jobs", "settings", "status"),
    [([], {}, "warn"), ([], {"max_busy": "80%"}, "fail"), (["1.1"], {"max_busy": "80%"}, "pass")],
)
def test_busy_processors(tmp_path, jobs, settings, status):
    cpu, node = check("cpu", **settings), host(write_tree(tmp_path, {"proc/stat": "cpu  0 0 0 0 0 0 0 0"}), jobs)
    assert cpu.run(node).status == "pass"
    write_tree(tmp_path, {"proc/stat": "cpu  900 0 50 40 10 0 0 0"})
    assert cpu.run(node).status == status


def test_ecc_errors(tmp_path):
    def counts(corrected, uncorrected):
        files = {"ce_count": corrected, "ue_count": uncorrected}
        write_tree(tmp_path / "sys/devices/system/edac/mc/mc1", files)
        return ecc.run(node)

    ecc, node = check("ecc"), host(tmp_path, state_dir=tmp_path)
    assert [counts(*pair).status for pair in ((50_000, 0), (50_002, 0), (52_000, 0))] == ["pass", "warn", "fail"]
    assert counts(52_000, 1).held
    ecc.clear(node)
    ecc = check("ecc")
    assert [counts(*pair).status for pair in ((52_000, 1), (52_000, 2))] == ["pass", "fail"]


def test_infiniband_ports(tmp_path):
    def port(name, state="4: ACTIVE", rate="200 Gb/sec (4X HDR)", downed=9):
        files = {"state": state, "phys_state": "2: Polling", "rate": rate, "counters/link_downed": downed}
        write_tree(tmp_path / f"sys/class/infiniband/{name}/ports/1", files)

    port("mlx5_0")
    port("mlx5_1", state="1: DOWN")
    family, node = check("infiniband"), host(tmp_path)
    ((name, member),) = family.members(node).items()
    assert (name, member.run(node).status) == ("infiniband:mlx5_0:1", "pass")
    assert look("infiniband", node, port="*:*", speed="200G")[0] == "pass"
    port("mlx5_0", rate="50 Gb/sec (1X HDR)")
    assert member.run(node).message == "mlx5_0:1 runs at 50 Gb/s, expected 200"
    port("mlx5_0", downed=14)
    assert member.run(node).message == "mlx5_0:1 counted 5 link_downed in an hour, allows 3"
    port("mlx5_0", state="1: DOWN")
    assert member.run(node).message == "mlx5_0:1 is DOWN (Polling), expected ACTIVE"
    assert list(family.members(node)) == [name]


@pytest.mark.parametrize(
    ("counter", "most"), [("link_downed", 255), ("symbol_error", 65535), ("local_link_integrity_errors", 15)]
)
def test_an_infiniband_counter_that_can_count_no_further_does_not_pass(tmp_path, counter, most):
    def seen(value):
        files = {"state": "4: ACTIVE", "rate": "200 Gb/sec", f"counters/{counter}": value}
        write_tree(tmp_path / "sys/class/infiniband/mlx5_0/ports/1", files)
        return port.run(host(tmp_path))

    port = check("infiniband", port="mlx5_0:1")
    assert (seen(most).status, "perfquery -R" in seen(most).message) == ("warn", True)
    assert [seen(value).status for value in (0, most)] == ["pass", "fail"]
    port._growth.clear()  # An hour goes by.
    assert [seen(value).status for value in (most, 0)] == ["fail", "pass"]


def test_a_node_with_no_baseline_records_its_own(tmp_path):
    gpus = {name: text for bus in "abcd" for name, text in gpu_on_bus(bus).items()}
    node = host(write_tree(tmp_path, {f"{CPUS}/online": "0-7", **meminfo(), **gpus}), state_dir=tmp_path)
    assert look("hardware", node)[0] == "pass"
    shutil.rmtree(tmp_path / "sys/bus/pci/devices/b")
    assert look("hardware", node) == ("fail", "the node has 3 gpus, the baseline has 4")


def link(root, name, state="up", speed=25000, **counters):
    names = (f"{way}_{what}" for way in ("rx", "tx") for what in ("bytes", "packets", "errors", "dropped"))
    files = {f"statistics/{counter}": counters.get(counter, 0) for counter in names}
    write_tree(root / "sys/class/net" / name, {**files, "operstate": state, "speed": speed, "device/vendor": "0x1"})


def test_an_unplugged_port_is_no_fault_but_one_from_the_baseline_is(tmp_path):
    link(tmp_path, "eno1", speed=1000)
    link(tmp_path, "eno2", state="down")
    link(tmp_path, "eno3", state="down")
    (tmp_path / "baseline.json").write_text(json.dumps({"links": {"eno1": 25, "eno3": 25}}))
    node = host(tmp_path, state_dir=tmp_path)
    assert {name: member.run(node).message for name, member in check("network").members(node).items()} == {
        "network:eno1": "eno1 runs at 1 Gb/s, expected 25",
        "network:eno3": "the link of eno3 is down",
    }


@pytest.mark.parametrize(
    ("counters", "jobs", "settings", "status"),
    [
        ({"rx_packets": 10, "rx_errors": 9}, [], {}, "pass"),
        ({"rx_packets": 9000, "rx_errors": 1000}, ["1.1"], {}, "fail"),
        ({"rx_packets": 9000, "rx_dropped": 1000}, [], {}, "warn"),
        ({"rx_packets": 9000, "rx_dropped": 1000}, [], {"max_drops": "1%"}, "fail"),
        ({"tx_bytes": 10**15}, [], {}, "warn"),
        ({"tx_bytes": 10**15}, [], {"max_traffic": "50%"}, "fail"),
        ({"tx_bytes": 10**15}, ["1.1"], {"max_traffic": "50%"}, "pass"),
    ],
)
def test_a_links_rates(tmp_path, counters, jobs, settings, status):
    network, node = check("network", interface="eno1", window=0, **settings), host(tmp_path, jobs)
    link(tmp_path, "eno1")
    network.run(node)
    link(tmp_path, "eno1", **counters)
    assert network.run(node).status == status


def stand_in_program(tmp_path, report, status=0):
    (tmp_path / "report").write_text(report)
    return str(write_script(tmp_path / "nvidia-smi", f"cat {tmp_path}/report; exit {status}"))


def test_a_healthy_gpu_passes_with_its_figures(tmp_path):
    outcome = check("gpu", count=1, program=stand_in_program(tmp_path, H100)).run(host())
    assert (outcome.status, outcome.message) == ("pass", "1 x NVIDIA H100 80GB HBM3")
    assert (outcome.measurements["gpu0_celsius"], outcome.measurements["gpu0_watts"]) == (40, 128.36)


@pytest.mark.parametrize(
    ("healthy", "sick", "status", "words"),
    [
        ("<remapped_row_failure>No", "<remapped_row_failure>Yes", "fail", "could not remap"),
        ("<remapped_row_pending>No", "<remapped_row_pending>Yes", "fail", "needs a reset"),
        ("<dram_uncorrectable>0", "<dram_uncorrectable>2", "fail", "2 uncorrected memory errors"),
        ("<gpu_recovery_action>None", "<gpu_recovery_action>Reset", "fail", "asks for recovery: Reset"),
        ("hw_thermal_slowdown>Not Active", "hw_thermal_slowdown>Active", "fail", "slowed by heat"),
        ("<current_link_width>16x", "<current_link_width>4x", "warn", "4 of its 16 PCIe lanes"),
        ("<processes>", "<processes><process_name>a<b & c</process_name>", "pass", "H100"),
    ],
)
def test_a_sick_gpu(tmp_path, healthy, sick, status, words):
    assert healthy in H100
    seen, message = look("gpu", count=1, program=stand_in_program(tmp_path, H100.replace(healthy, sick, 1)))
    assert seen == status
    assert words in message


def test_a_gpu_that_is_gone(tmp_path):
    assert look("gpu", count=2, program=stand_in_program(tmp_path, H100)) == ("fail", "1 GPUs answer, expected 2")
    lost = stand_in_program(tmp_path, "Unable to determine the device handle for GPU0: Unknown Error", 255)
    assert look("gpu", count=1, program=lost)[0] == "fail"
    assert look("gpu", host(tmp_path)) == ("pass", "no NVIDIA GPU")


@pytest.mark.parametrize(
    ("skew", "kept", "status"), [(1, False, "pass"), (30, False, "warn"), (-600, False, "fail"), (600, True, "warn")]
)
def test_clock_skew_gates_only_a_node_that_no_time_service_keeps(monkeypatch, skew, kept, status):
    assert clock.synchronized() in (True, False)
    monkeypatch.setattr(clock, "synchronized", lambda: kept)
    node = host()
    node.booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - skew
    assert look("clock", node)[0] == status


def test_dmi_lines_carry_their_headings(tmp_path):
    report = (
        "Handle 0x0000, DMI type 0, 26 bytes\nBIOS Information\n\tVersion: 2.1\n"
        "\tCharacteristics:\n\t\tUEFI is supported\n"
        "\nHandle 0x1100, DMI type 17, 92 bytes\nMemory Device\n\tSpeed: 2933 MT/s\n"
    )
    program = stand_in_program(tmp_path, report)
    wanted = ["BIOS Information: Version: 2.1", "BIOS Information: Characteristics: UEFI is supported"]
    assert look("dmi", program=program, contains=wanted)[0] == "pass"
    assert look("dmi", program=program, type=17, contains="*Speed: 2933*")[0] == "pass"
    assert look("dmi", program=program, type="Memory Device", contains="*Version*")[0] == "fail"
