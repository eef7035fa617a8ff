"""What the kernel says that a process holds, and what the engines' tools say of a checkpoint."""

import contextlib
import mmap
import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints import outside_files
from ansible_collections.nodemend.hpc.files.agent.checkpoints.engines import blcr, criu, criu_links
from ansible_collections.nodemend.hpc.files.agent.checkpoints.task import Setback
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery import in_use
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery.remove import prune
from hypothesis import example, given
from hypothesis import strategies as st

from tests.checking import write_script
from tests.properties import attempt, seeded, text_of

one_line_names = st.lists(st.sampled_from([*" \t\v\f\\'\"$*%#-(aé0:\udcff", "\\012"]), min_size=1, max_size=4).map(
    "".join
)
names = one_line_names | st.sampled_from(["a\nb", "a\rb", "\n"])
one_line = text_of("Error", "tcp").filter(lambda text: "\n" not in text and "\udcff" not in text)


# With no descriptor left open, as a library is.
MAP = "file = open(path, 'r+b'); kept = mmap.mmap(file.fileno(), 1, {}, {}); os.closerange(3, 99)"


@contextlib.contextmanager
def holder(path, statement):
    """A process that has run the statement on a new file, and stands still."""
    path.write_bytes(b"x")
    program = f"import mmap, os, sys; path = sys.argv[1]; {statement}; os.write(1, b'.'); os.read(0, 1)"
    command = [sys.executable, "-IS", "-c", program, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.read(1)
        yield processes.read(child.pid)


def expect_held(path, statement, rewritable=False, appending=False):
    with holder(path, statement) as process:
        assert in_use.identity_of(path.stat()) in in_use.files_in_use(str(path.parent), [process.pid])
        held = {each for each in outside_files.survey([process]) if each.path.startswith(f"{path.parent}/")}
    assert held == {outside_files.Holding(str(path), process.name, rewritable, appending)}


@seeded(20)
@given(
    one_line_names,
    st.sampled_from([mmap.MAP_PRIVATE, mmap.MAP_SHARED]),
    st.sampled_from([0, mmap.PROT_WRITE, mmap.PROT_EXEC]),
)
def test_a_mapped_file_may_have_any_name_of_one_line(tmp_path_factory, name, sharing, more):
    path, statement = tmp_path_factory.mktemp("mapped") / name, MAP.format(sharing, mmap.PROT_READ | more)
    expect_held(path, statement, (sharing, more) == (mmap.MAP_SHARED, mmap.PROT_WRITE))


@pytest.mark.parametrize("name", ["a\rb c d e f g", "a\nb"])
def test_a_mapped_file_may_have_a_line_break_in_its_name(tmp_path, name):
    expect_held(tmp_path / name, MAP.format(mmap.MAP_PRIVATE, mmap.PROT_READ))


@seeded(20)
@given(names, st.sampled_from(["rb", "wb", "r+b", "ab", "a+b"]))
def test_an_open_file_may_have_any_name(tmp_path_factory, name, mode):
    path = tmp_path_factory.mktemp("open") / name
    expect_held(path, f"kept = open(path, {mode!r})", mode in ("wb", "r+b"), mode in ("ab", "a+b"))


@seeded(15)
@given(names)
@example("a\n")
def test_a_socket_may_have_any_name(tmp_path_factory, name):
    path = tmp_path_factory.mktemp("s") / name
    with socket.socket(socket.AF_UNIX) as bound:
        bound.bind(os.fsencode(path))
        assert prune(str(path.parent), spare=in_use.Claims().on).files == 0
    assert prune(str(path.parent), spare=in_use.Claims().on).files == 1


@seeded(15)
@given(names, st.lists(names, max_size=3, unique=True), st.booleans())
def test_each_of_crius_links_leads_to_its_files_other_name(tmp_path_factory, directory, files, stray):
    work = tmp_path_factory.mktemp("links")
    (place := work / directory).mkdir()
    wanted = {str(place / f"link_remap.{number}"): str(place / name) for number, name in enumerate(files)}
    for link, other in wanted.items():
        open(other, "w").close()
        os.link(other, link)
    if stray:
        (place / "link_remap.9").touch()
    environment = {"PATH": os.defpath, "CRTOOLS_SCRIPT_ACTION": "post-dump"}
    subprocess.run(["sh"], input=criu_links.action_script([str(place)]), cwd=work, env=environment, check=True)
    assert attempt(criu_links.other_names, (work / criu_links.NOTES).read_bytes()) == (None if stray else wanted)


@seeded(30)
@given(st.lists(one_line | st.just("In-flight connection (l) for 7"), max_size=3), st.binary(max_size=9))
def test_a_failed_criu_is_explained_by_its_first_two_complaints(tmp_path, complaints, noise):
    def criu_double(*_, **__):
        lines = [f"(00.01) Error (criu/sk-inet.c:{n}): {text}\n".encode() for n, text in enumerate(complaints)]
        (tmp_path / "criu.log").write_bytes(b"".join(noise + b"\n" + line for line in lines))
        return subprocess.CompletedProcess([], 1, stderr=noise)

    engine, view = object.__new__(criu.Criu), SimpleNamespace(account=SimpleNamespace(uid=os.getuid()))
    engine.enclosure = SimpleNamespace(path=lambda _: str(tmp_path), view=view, run=criu_double)
    with pytest.raises(NodemendError) as failure:
        engine._criu("dump")
    assert str(failure.value) == f"criu dump failed: {'; '.join(complaints[:2]) or 'status 1'}"
    assert isinstance(failure.value, Setback) == ("In-flight" in str(failure.value))


@seeded(20)
@given(text_of("-" * 74, "Error: no", "word " * 99))
def test_whatever_a_failed_tool_of_blcr_prints_becomes_one_short_line(tmp_path, said):
    (tmp_path / "said").write_bytes(os.fsencode(said))
    with pytest.raises(NodemendError, match=r"\Ash failed: \S.{0,399}\Z"):
        blcr._run(["sh", "-c", f"cat {tmp_path}/said; exit 1"], {"PATH": os.defpath})


@seeded(10)
@given(st.integers(0, 9999), text_of("Snapshot", "Ref.:"), names)
def test_the_restart_of_an_mpi_job_gets_the_snapshot_and_the_settings(
    tmp_path_factory, monkeypatch, number, noise, odd
):
    """Open MPI's commands are doubles."""
    top, reference = tmp_path_factory.mktemp("mpi"), "ompi_global_snapshot_7.ckpt"
    monkeypatch.setattr(blcr, "STATE_PATH", str(top))
    for name in (reference, odd):
        (top / name).mkdir()
    (top / reference / "global_snapshot_meta.data").write_text(f"# Finished Seq: {number}\n")
    (top / "said").write_bytes(os.fsencode(f"{noise}\nSnapshot Ref.: {number:3} {reference}\n{noise}"))
    write_script(top / "ompi-checkpoint", f"exec cat {top}/said")
    write_script(top / "ompi-restart", 'printf "%s\\0" "$4" "$5" "$PWD" "$OPAL_A" "$OMPI_MCA_b" "$OTHER"')
    environment = {"PATH": f"{top}:{os.defpath}", "OPAL_A": f"={odd}", "OTHER": "not for MPI"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = ["sh", "-c", "echo; read line", "-mca", "b", odd]
    with subprocess.Popen(command, cwd=top / odd, env=environment, **pipes) as mpirun:
        mpirun.stdout.readline()
        script = blcr._save_ranks(processes.read(mpirun.pid))
    said = os.fsdecode(subprocess.check_output(["/bin/sh", "-c", script], env={}))
    assert said.split("\0") == [str(number), reference, str(top / odd), f"={odd}", odd, "", ""]
