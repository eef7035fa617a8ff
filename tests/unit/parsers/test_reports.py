"""What programs and the kernel say. A program may print anything; the kernel's format may hold any name."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints import images
from ansible_collections.nodemend.hpc.files.agent.launcher.programs import wire
from ansible_collections.nodemend.hpc.files.agent.slurm.control import Slurm, parse_node
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.checks import inventory, log_rules, log_sources, mount_table
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.kinds import dmi, sockets
from ansible_collections.nodemend.hpc.plugins.module_utils.ipmi import readings
from ansible_collections.nodemend.hpc.plugins.module_utils.records import build
from hypothesis import example, given
from hypothesis import strategies as st

from tests.checking import check, host, write_script, write_tree
from tests.properties import attempt, damaged, data_for, randoms, seeded, text_of

DATA = Path(__file__).parents[1] / "checks/data"
H100 = (DATA / "nvidia-smi-h100.xml").read_text()
MESSAGES = [line.partition("\t")[2] for line in (DATA / "kernel-messages.tsv").read_text().splitlines() if "\t" in line]
PREFIXES = (
    "<3>",
    "[ 12.500000] ",
    "3,17,99,-;",
    "Jan  2 03:04:05 n1 kernel: ",
    "2027-01-02T03:04:05+00:00 n1 kernel: ",
)
names = st.text(" \t\n\\#-)(aé0", min_size=1, max_size=8)
one_line = st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Zl", "Zp"]), max_size=20)


@pytest.fixture
def printing(tmp_path):
    """Makes a stand-in for a program, which prints the text."""

    def program(text, name="program"):
        (tmp_path / "said").write_bytes(text.encode(errors="surrogateescape"))
        return str(write_script(tmp_path / name, f"exec cat {tmp_path}/said"))

    return program


def escaped(name):
    return "".join(f"\\{ord(character):03o}" if character in " \t\n\\#" else character for character in name)


@seeded(60)
@given(st.sampled_from(MESSAGES), st.sampled_from(PREFIXES), st.text(max_size=15))
def test_no_prefix_changes_a_verdict_and_no_programs_name_gates_a_node(message, prefix, name):
    classify, message = log_rules.Classifier(), log_rules.strip_prefix(message)
    assert classify(log_rules.strip_prefix(prefix + message)) == classify(message)
    for program in (name.replace("\n", "") or "a", message[:15]):
        assert classify(f"{program}[42]: segfault at 0 ip 0 sp 0 error 4").verdict == "job"


@pytest.mark.parametrize("piece", ["a", "a ", " ", "1", "a: ", "a a: ", "1.", "["])
def test_no_long_line_makes_the_log_rules_backtrack(piece):
    for table in (log_rules.KERNEL, log_rules.JOURNAL):
        for start in ("", "EXT4-fs", "Lustre: ", "sd ", "Jan ", "amdgpu ", "smartd: Device: "):
            assert log_rules.Classifier(table)(log_rules.strip_prefix(start + piece * 20_000)).verdict == "ok"


@seeded(30)
@given(st.lists(st.binary(max_size=5) | st.sampled_from([b"\n", b"a\n", b"\xc3", b"\xa9"])))
def test_a_log_file_gives_each_line_once_however_it_was_written(tmp_path, writes):
    log, seen, cursor = tmp_path / "kern.log", [], ""
    with log.open("wb", buffering=0) as file:
        for piece in writes:
            file.write(piece)
            lines, cursor = log_sources.read_file(str(log), cursor)
            seen += [line.message for line in lines]
    assert seen == [
        log_rules.strip_prefix(line.decode(errors="replace")) for line in log.read_bytes().split(b"\n")[:-1]
    ]


@seeded(20)
@given(st.lists(one_line | st.just("a;b,c"), max_size=4))
def test_the_kernels_ring_gives_each_message_once(messages):
    """A pipe in packet mode stands in for /dev/kmsg: each read gives one record."""
    reader, writer = os.pipe2(os.O_DIRECT)
    ring = log_sources.KernelRing(f"/proc/self/fd/{reader}")
    for number, message in enumerate(messages):
        os.write(writer, f"3,{number},5,-,caller=T1;{message}\n DEVICE=b8:0\n".encode())
    lines, _ = ring.read(f"{processes.boot_id()}/0")
    ring.close()
    os.close(reader)
    os.close(writer)
    assert [line.message for line in lines] == messages[1:]


@seeded(15)
@given(st.binary() | one_line.map(str.encode), text_of("{", '"MESSAGE":', "{}", most=2))
def test_the_journal_gives_any_message_as_text(printing, monkeypatch, message, rest):
    text = message.decode(errors="replace")
    # As journalctl does, with a message that is not printable UTF-8.
    field = text if text.isprintable() and text.encode() == message else list(message)
    entry = {"__CURSOR": "next", "__REALTIME_TIMESTAMP": "5000000", "SYSLOG_IDENTIFIER": "smartd", "MESSAGE": field}
    monkeypatch.setenv("PATH", os.path.dirname(printing(f"{json.dumps(entry)}\n{rest}", "journalctl")))
    found = attempt(log_sources.read_journal, "last", "warning", 60, host())
    assert found == ([(5, f"smartd: {text}")], "next") or (rest and found is None)


@seeded(40)
@given(names, names, st.sampled_from(["", " shared:1", " shared:1 master:2"]), text_of("/a", " nfs", "ro"))
@example("a", "b", "", "a //b nfs")
def test_a_mount_may_have_any_name(name, source, tags, fstab):
    wanted = mount_table.Mount(f"/{name}", source, "nfs", "rw,hard")
    row = f"36 35 98:0 /{escaped(name)} /{escaped(name)} rw{tags} - nfs {escaped(source)} rw,hard\n"
    assert mount_table.parse_mountinfo(row) == {wanted.path: wanted._replace(number=36)}
    first, *others = mount_table.parse_fstab(f" {escaped(source)}\t/{escaped(name)}/ nfs rw,hard 0 0\r\n{fstab}")
    assert first == wanted
    assert not [other for other in others if other.path.startswith("//")]


@seeded(30)
@given(names | st.just(") Z 1 1 1 1 1 ("))
def test_a_process_may_have_any_name(name):
    comm, before = Path("/proc/self/comm"), processes.read(os.getpid())
    comm.write_text(name)
    try:
        found, cut = processes.read(os.getpid()), comm.read_bytes()[:-1].decode(errors="replace")
    finally:
        comm.write_text(before.name)
    assert (found.name, found.identity, found.ppid, found.dead) == (cut, before.identity, os.getppid(), False)


@seeded(20)
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 9)), min_size=1), st.integers(0, 2**40), st.ip_addresses())
def test_lists_of_cpus_memory_figures_and_socket_addresses(tmp_path, spans, kilobytes, address):
    online = ",".join(f"{first}-{first + more}" if more else str(first) for first, more in spans)
    meminfo = f"SwapCached: 1 kB\nCached: {kilobytes:8} kB"
    node = host(write_tree(tmp_path, {"sys/devices/system/cpu/online": online, "proc/meminfo": meminfo}))
    assert inventory.count_threads(node) == len({first + step for first, more in spans for step in range(more + 1)})
    assert node.memory("Cached") == [kilobytes << 10]
    packed = address.packed
    digits = "".join(f"{int.from_bytes(packed[at : at + 4], sys.byteorder):08X}" for at in range(0, len(packed), 4))
    assert (
        socket.inet_pton(socket.AF_INET6 if address.version == 6 else socket.AF_INET, sockets._address(digits))
        == packed
    )


@seeded(30)
@given(st.floats(-1e15, 1e15), st.sampled_from(["{}", "{:f}", "{:e}"]), text_of("OK", "a=1", "'a b'=", "e9"))
@example(1e-5, "{}", "")
def test_a_nagios_plugins_figure_is_read_whole_whatever_follows(printing, figure, layout, rest):
    text = layout.format(figure)
    outcome = check("script", command=[printing(f"OK | 'the figure'={text}ms;1;2 {rest}")]).run(host())
    assert (outcome.status, outcome.message[:2], outcome.measurements["the figure"]) == ("pass", "OK", float(text))


def test_a_nagios_plugins_figures_are_all_read_or_their_loss_is_named(printing):
    def run(text):
        outcome = check("script", command=[printing(text)]).run(host())
        return outcome.message, outcome.measurements

    many = {f"f{n}": n for n in range(40)} | {"x" * 65: 1}
    said = "OK | a=1 'it''s'=2,5s u=U\nmore, with b=9\nlast | c=3;4\n" + "\n".join(f"{k}={v}" for k, v in many.items())
    assert run(said) == ("OK", {"a": 1, "it's": 2.5, "c": 3} | many)
    assert run(f"OK | {'x' * 257}=1 a=1") == ("OK (figures left out: a label may have 256 characters)", {"a": 1})
    assert run("OK | a=high")[0] == "OK (figures left out: 'a=high' is not of the form label=number)"
    message, measured = run("OK | " + " ".join(f"f{n}=1" for n in range(300)))
    assert (message, len(measured)) == ("OK (figures left out: a check may have 256)", 256)


@seeded(30)
@given(damaged(H100, "<", "</gpu>", "N/A", "&amp;"))
def test_whatever_nvidia_smi_prints_is_a_verdict_or_is_refused(printing, text):
    outcome = attempt(check("gpu", count=1, program=printing(text)).run, host())
    assert outcome is None or outcome.message


@seeded(40)
@given(damaged("Handle 0x0, DMI type 0, 26 bytes\nBIOS\n\tVersion: 2\n\tHas:\n\t\tPCI\n", "\t", "Handle "))
def test_whatever_dmidecode_prints_comes_behind_its_title(text):
    assert all(number.isdigit() and line.startswith(f"{title}: ") for number, title, line in dmi.flatten(text))


@seeded(40)
@given(one_line | st.just("State=DOWN [a@b]"), text_of("   State=", "   Reason=", "IDLE"))
def test_a_slurm_node_may_have_any_reason(reason, text):
    node = parse_node(f"NodeName=n1\n   State=IDLE*+DRAIN Weight=1\n   Reason={reason} [root@2027-01-02T03:04:05]\n")
    assert node == ({"IDLE", "DRAIN"}, reason)
    assert attempt(parse_node, text) is None or "State=" in text


@seeded(20)
@given(damaged("7|RUNNING|0|1000|n[1-2]|n1||head|99|\n", "N/A", "7\n"))
def test_whatever_squeue_prints_is_read_or_refused(printing, text):
    slurm = Slurm("n1", os.path.dirname(printing(text, "squeue")))
    job, jobs = attempt(slurm.job, 7), attempt(slurm.jobs)
    assert job is None or job.state == "FORGOTTEN" or "7|" in text
    assert all(isinstance(number, int) for number in jobs or ())


@seeded(10)
@given(st.dictionaries(names, st.binary() | st.just(bytes(5000)), max_size=3))
def test_a_checkpoints_image_holds_any_files(tmp_path_factory, files):
    root, source, copy = (tmp_path_factory.mktemp("image") for _ in range(3))
    for name, content in files.items():
        (source / name).write_bytes(content)
    images.unpack(str(root), images.pack(str(source), str(root), "image"), str(copy))
    assert {path.name: path.read_bytes() for path in copy.iterdir()} == files


@seeded(30)
@given(st.lists(st.tuples(st.integers(wire.REQUEST, wire.EXIT), st.binary()), max_size=4), st.binary(max_size=4))
def test_the_launchers_frames_arrive_as_they_were_sent_until_the_stream_breaks(frames, stump):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as connection:
            sender = wire.Channel(connection)
            for frame in frames:
                sender.send(*frame)
            connection.sendall(stump)
        with listener.accept()[0] as connection:
            assert list(wire.Channel(connection).frames()) == frames


@seeded(20)
@given(randoms)
def test_whatever_a_bmc_reports_is_judged_or_is_refused(random):
    for _ in range(20):
        data = data_for(readings.Sensor, random)
        sensor = {"id": "1", "name": "Inlet", "type": "Temperature", **data} if isinstance(data, dict) else data
        if found := attempt(build, readings.Readings, {"power": "on", "sensors": [sensor, sensor]}):
            assert readings.summarize(found)["health"] in ("ok", "warning", "critical")
