"""What is written in shell: #SBATCH lines, an nhc.conf, and the arguments of the launcher's srun."""

import shlex

import pytest
import yaml
from ansible_collections.nodemend.hpc.files.agent.launcher.programs import layout
from ansible_collections.nodemend.hpc.files.agent.launcher.programs.allocation import Host
from ansible_collections.nodemend.hpc.files.agent.launcher.programs.step_options import StepOptions
from ansible_collections.nodemend.hpc.files.cli import job_options
from ansible_collections.nodemend.hpc.files.cli.job_script import parse_script
from ansible_collections.nodemend.hpc.files.cli.nhc import shell
from ansible_collections.nodemend.hpc.files.cli.nhc.conversion import convert
from ansible_collections.nodemend.hpc.files.cli.nhc.families import CONVERTERS
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.catalog import parse_checks
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import ODD, attempt, randoms, seeded, text_of

OPTIONS = "-N -n -c -t -a -d -J -G -C -s --mem --gres --signal --nice --export --tasks-per-node --gpus-per-task --"
ARGUMENTS = (
    *("/", "/a", "''", "0", "5", "1k", "3%", "100%", "10g", "1.", "²", "9" * 19, "0x1ff", "a:22", "60m30", "!", "/(/"),
    *("$A", '"$A"', "$HW_CORES", "$((A*2))", "$((HW_CORES/0))", "$((-1))", "{n[1-2]}", "'", "#"),
    *(f"-{letter}" for letter in "0!efklmnprstuMT"),
)
words = st.text(st.characters(codec="utf-8", exclude_characters="\0\n\r"), max_size=8)


@seeded(100)
@given(
    st.lists(
        st.tuples(st.sampled_from(OPTIONS.split()), st.sampled_from(" ="), text_of("2", "gpu", most=3)), max_size=3
    )
)
def test_any_directives_make_a_job_or_are_refused(lines):
    text = "".join(f"#SBATCH {''.join(line)}\n" for line in lines)
    if script := attempt(parse_script, text.encode(errors="surrogateescape"), "job.sh"):
        spec = attempt(job_options.to_spec, script.options, {})
        assert spec is None or spec["nodes"] * spec["tasks_per_node"] >= spec.get("tasks", 1)


@seeded(30)
@given(st.binary(), words, st.sampled_from(["\n", "\r\n"]))
def test_a_quoted_value_arrives_unchanged_whatever_follows_the_header(rest, name, end):
    header = f"#!/bin/sh{end}#SBATCH --job-name={shlex.quote(name)} # why{end}{'true' * 300}{end}"
    assert parse_script(header.encode() + rest, "job.sh").options.name == name


@pytest.mark.parametrize(
    "text",
    [
        "#SBATCH " + "-N1 " * 400_000,
        "#SBATCH " + "-N1 " * 60_000,
        "#SBATCH -J " + "a" * 10**6,
        "#SBATCH -C a\n" * 10**5,
    ],
    ids=range(4),
)
def test_a_header_that_would_take_minutes_is_refused(text):
    with pytest.raises(NodemendError, match=r"at most|more than"):
        parse_script(text.encode(), "job.sh")


@seeded(15)
@given(randoms)
def test_any_nhc_line_becomes_checks_that_load_or_says_why_not(random):
    def line(check):
        given = [random.choice(random.choice([ARGUMENTS] * 9 + [ODD])) for _ in range(random.randrange(5))]
        return f"{random.choice(['*'] * 50 + list(ARGUMENTS))} || {check} {' '.join(given)}"

    lines = convert("\n".join([f"* || A={random.choice(ARGUMENTS)}", *map(line, CONVERTERS)]))
    assert not [line for line in lines if line.problem and line.checks]
    checks = {name: settings for line in lines for name, settings in line.checks.items()}
    assert checks.keys() <= parse_checks(yaml.safe_load(yaml.safe_dump(checks))).keys()


@seeded(50)
@given(st.lists(words, max_size=4))
def test_quoted_words_of_an_nhc_line_arrive_unchanged(given):
    assert shell.split(shlex.join(given), {}.__getitem__) == given


@pytest.mark.parametrize(
    "text",
    [
        "* || check_file_test " + "$ " * 500_000,
        f"* || A='{'a ' * 2000}'\n* || check_file_test " + "$A " * 5000,
        f'* || A={"a" * 4000}\n* || check_file_test "' + "$A" * 500_000 + '"',
        "* || A=aa\n" + "* || A=$A$A\n" * 100,
        "/" + "(" * 4000 + "/ || check_hw_eth eth0",
    ],
    ids=range(5),
)
def test_an_nhc_line_that_would_take_minutes_is_not_converted(text):
    assert convert(text)[-1].problem


STEP_OPTIONS = "-n -N -c -r -w -x -m -G --ntasks-per-node --gres --gpus-per-task --ntasks-per-gpu --cpus-per-gpu --"


@seeded(200)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(STEP_OPTIONS.split()),
            st.sampled_from([*"11223355", "n2", "cyclic", "plane=2", "gpu:1"]) | text_of("n1", most=2),
        ),
        max_size=3,
    ),
    st.sampled_from([[], ["-O"], ["--exact"]]),
)
def test_srun_finds_room_for_its_tasks_or_says_why_not(options, flags):
    hosts = [Host("n1", "", 0, 2), Host("n2", "", 0, 3)]
    asked = attempt(
        StepOptions, [*flags, *(word for pair in options for word in pair), "true"], {"NODEMEND_GPUS": "4,6"}
    )
    if wish := asked and attempt(asked.wish, hosts, len):
        rooms = asked.rooms(hosts)
        parts = layout.place(wish, rooms, dict(enumerate(rooms)))
        assert sorted(rank for part in parts for rank in part.ranks) == list(range(wish.tasks if parts else 0))
        for node, ranks, room in parts:
            assert ranks and node in wish.eligible
            assert wish.overcommit or len(ranks) * wish.cpus_per_task <= len(room.cpus) <= hosts[node].tasks
            assert wish.overcommit or len(room.gpus) == wish.gpus(len(ranks))
