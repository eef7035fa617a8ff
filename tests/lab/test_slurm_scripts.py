"""Scripts leave the same states, output and files on our queue as under a real Slurm on the same nodes."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.nodemend.hpc.files.common.slurm.options import SBATCH, SRUN
from ansible_collections.nodemend.hpc.files.common.slurm.variables import VARIABLES

from tests.lab.checkpoints.jobs import Job
from tests.lab.checkpoints.meddling import interrupt
from tests.lab.slurm_scripts.comparison import (
    FIRST_ID,
    HERE,
    NOT_CHECKPOINTED,
    REFUSED,
    SCRIPTS,
    UNCROWDED,
    outcome,
    run,
)
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
FEATURES = {"n1": "a", "n2": "b", "n3": "b"}
WAYS = {"slurm": SCRIPTS, "queue": SCRIPTS, "checkpointed": SCRIPTS.keys() - NOT_CHECKPOINTED - REFUSED.keys()}
AMEND = """import json, sys, yaml
settings = yaml.safe_load(open(sys.argv[1])) | json.loads(sys.argv[2])
json.dump(settings, open(sys.argv[1], "w"))"""


@pytest.fixture(scope="module")
def site(lab, cluster):
    """Both schedulers have all nodes, with the same features, made-up GPUs, partitions and mail."""

    def amend(host, daemon, settings):
        path = f"/etc/nodemend/{daemon}.yml"
        lab.on(host, "/opt/nodemend/current/bin/python", "-c", AMEND, path, json.dumps(settings))
        lab.on(host, "systemctl", "restart", f"nodemend-{daemon}")

    def prepare(host):
        lab.on(host, "bash", "-c", (HERE / "install.sh").read_text(), "install", host, FIRST_ID)
        if host in FEATURES:
            amend(host, "agent", {"labels": [FEATURES[host]], "gpus": 2})
        else:
            queues = {"a": {"default": True}, "b": {"nodes": "n[2-3]"}}
            amend(host, "server", {"queues": queues, "notify": {"smtp": {"host": "127.0.0.1", "port": 2525}}})

    lab.each(prepare)
    for node, feature in FEATURES.items():
        wait_for(lambda node=node, feature=feature: cluster.wait_for_node(node, "ready")["labels"] == [feature])
    cluster.nodemend("cancel", cluster.submit(f"--array=2-{FIRST_ID}", "--begin=tomorrow", "--", "true", user="bob"))
    return lab


@pytest.fixture(scope="module")
def results(site, tmp_path_factory):
    def one(way, names):
        subjects = f"MAIL_SUBJECTS=/home/alice/mail-{'slurm' if way == 'slurm' else 'queue'}"
        found[way] |= run(site, way, names & {*WAYS[way]}, "env", subjects, "OMPI_MCA_mpi_yield_when_idle=1")
        (tmp_path_factory.getbasetemp() / f"{way}.json").write_text(json.dumps(found[way]))

    found = {way: {} for way in WAYS}
    for names in (UNCROWDED, SCRIPTS.keys() - UNCROWDED):
        with ThreadPoolExecutor() as pool:
            list(pool.map(one, WAYS, [names] * len(WAYS)))
    return found


RESUBMITTING = """#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1 --output=out
gate() { echo "at $1"; srun sh -c "touch $1-\\$SLURM_PROCID; until test -e $2/$1; do sleep 0.1; done"; }
gate one "$1"
sbatch --job-name=same --output=same --wrap 'cat result'
sbatch --job-name=changed --output=changed --wrap "echo $(cat "$1/word")"
gate two "$1"
echo whole > result
"""


def test_sbatch_takes_effect_once_across_a_rollback_and_its_jobs_wait_for_the_files(site, cluster):
    def submitted():
        jobs = cluster.query("jobs", "--all", user="alice")
        return sorted((each["name"], each["state"]) for each in jobs if each["name"] in ("same", "changed"))

    def reach(gate):
        wait_for(
            lambda: site.ok("head", f"cd {job.show()['directory']}; test -e {gate}-0 -a -e {gate}-1", user="alice")
        )

    site.write("head", "resubmitting.sh", RESUBMITTING, user="alice")
    job = Job(cluster, "--checkpointable", "/home/alice/resubmitting.sh", "GATES")
    job.sh(f"echo first > {job.gates}/word")
    reach("one")
    job.checkpoint()
    job.open_gates("one")
    reach("two")
    assert submitted() == [("changed", "pending"), ("same", "pending")]
    job.sh(f"echo second > {job.gates}/word")
    interrupt(site, job)
    job.wait_for_restore()
    job.open_gates("two")
    job.wait_for_end()
    wait_for(lambda: submitted() == [("changed", "cancelled"), ("changed", "completed"), ("same", "completed")])
    assert job.sh("cat same changed; grep -c Submitted out").split() == ["whole", "second", "2"]


@pytest.mark.parametrize(("way", "name"), [(way, name) for way in list(WAYS)[1:] for name in sorted(WAYS[way])])
def test_a_script_does_what_it_does_under_slurm(results, way, name):
    real, ours = results["slurm"][name], results[way][name]
    assert real["jobs"], real["said"]
    if "# Expects:" in SCRIPTS[name] or name.startswith("variables"):
        assert {state for state, _ in real["jobs"]} == {"completed"}
    if name in REFUSED:
        assert (ours["jobs"], REFUSED[name] in ours["said"]) == ([], True)
    else:
        assert outcome(ours) == outcome(real), ours["said"]


def test_outside_a_job_a_login_has_the_real_commands(site):
    for host in ("head", "n1"):
        found = site.sh(host, "bash -lc 'command -v sbatch srun scancel scontrol'", user="alice").split()
        assert [path.rpartition("/")[0] for path in found] == ["/usr/bin"] * 4


@pytest.mark.parametrize(("command", "table"), [("sbatch", SBATCH), ("srun", SRUN)])
def test_the_tables_have_every_option_and_variable_of_the_manuals(site, command, table):
    (package,) = site.sh("head", "ls /srv/apt/slurm-client_*.deb").split()
    page = site.sh("head", f"dpkg --fsys-tarfile {package} | tar xO ./usr/share/man/man1/{command}.1.gz | gunzip")
    page = re.sub(r"\\f[BIRP]", "", page).replace("\\-", "-")
    listed = re.findall(r"^\.TP\n(?:-(\w), )?--([\w-]+)(\[?=?)", page, re.MULTILINE)
    takes = {"": "", "=": "=", "[=": "?"}
    # The manual of --pty shows both forms side by side.
    known = {(option.short, name, "" if name == "pty" else option.takes) for name, option in table.items()}
    assert {(short, name, takes[sign]) for short, name, sign in listed} == known
    variables = page.partition('.SH "OUTPUT ENVIRONMENT VARIABLES"')[2].partition("\n.SH")[0]
    named = set(re.findall(r"^\.TP\n(\w+)\s*$", variables, re.MULTILINE))
    assert len(named) > 40
    assert named <= VARIABLES.keys()
