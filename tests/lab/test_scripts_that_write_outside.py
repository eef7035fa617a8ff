"""Real programs that write outside their directory leave the same when run plainly, checkpointed, and rescued."""

import pytest

from tests.lab.checkpoints.three_ways import Script, expect_alike, run_three_ways

pytestmark = pytest.mark.slow
OLD_LOG = "echo earlier > $OUTSIDE/runs.log"
OLD_DATABASE = """python3 -c "import sqlite3; sqlite3.connect('$OUTSIDE/old.db').execute('CREATE TABLE other (n)')" """
SCRIPTS = {
    Script("snakemake.sh", ignored=(".snakemake*", "snakemake.log")): "97\n98\n99\n",
    Script("lammps-in-scratch.sh", before=OLD_LOG): "energy -2.",
    Script("pool-sqlite-hdf5.py", before=OLD_DATABASE): "(300, ",
    Script("mpi-outside.sh", nodes=2, options=("--shared", "OUTSIDE"), before=OLD_LOG): "",
}


@pytest.fixture(scope="module")
def outcomes(lab, cluster):
    lab.fetch(*(packages := ("snakemake", "python3-h5py")))
    lab.each(lambda node: lab.install(node, *packages), lab.nodes)
    return run_three_ways(cluster, list(SCRIPTS))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_the_three_ways_are_alike(outcomes, script):
    plain = outcomes[script.name]["plain"]
    assert plain.status == ("completed", 0) and SCRIPTS[script] in plain.output, plain.output
    assert any(path.startswith("/shared/") for path in plain.files)
    expect_alike(outcomes[script.name])
