"""Scripts that work in a plain run leave the same files, output and status when checkpointed, and when rescued."""

import pytest

from tests.lab.checkpoints.licences import set_licence_servers, start_licence_server
from tests.lab.checkpoints.three_ways import PROJECT_FILES, Script, expect_alike, run_three_ways

SCRIPTS = [
    PROJECT_FILES,
    Script("licensed.py"),
    Script("three-limits.sh", options=("--time=5s", "--continue-at-limit")),
]


@pytest.fixture(scope="module")
def outcomes(lab, cluster):
    start_licence_server(lab)
    set_licence_servers(cluster, "27000@licences")
    return run_three_ways(cluster, SCRIPTS)


@pytest.mark.parametrize("name", [script.name for script in SCRIPTS])
def test_the_three_ways_are_alike(outcomes, name):
    expect_alike(outcomes[name])


def test_the_script_that_moves_project_files_got_to_its_end(outcomes):
    plain = outcomes["project-files.sh"]["plain"]
    assert (plain.status, plain.files["/shared/RUN/runs.log"][1]) == (("completed", 0), "earlier\nsaved\nlost\nended\n")


def test_the_licensed_program_got_its_licence(outcomes):
    plain = outcomes["licensed.py"]["plain"]
    assert (plain.status, plain.files["/home/alice/RUN/grants"][1].count("granted")) == (("completed", 0), 3)


def test_the_long_script_took_three_turns_under_one_id(outcomes):
    seen = outcomes["three-limits.sh"]["checkpointed"]
    assert seen.status == ("failed", 3)
    assert [each["outcome"] for each in seen.job["history"]].count("suspended") >= 2
