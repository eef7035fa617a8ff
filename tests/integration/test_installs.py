"""The collection, installed outside the checkout in each of three ways, provisions a cluster that runs a job."""

import shutil
import sys
import sysconfig
import tarfile
import venv

import pytest

from tests.lab.harness.system import CHECKOUT, run
from tests.local_cluster import LocalCluster

COLLECTION = "ansible_collections/nodemend/hpc"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository with the working tree's files, and beside them a local cluster's key that must not ship."""
    root = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).stdout.splitlines():
        if (CHECKOUT / name).exists():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, root / name, follow_symlinks=False)
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "."), (*author, "commit", "--message=The working tree")):
        run("git", *command, cwd=root)
    (root / ".cluster").mkdir()
    (root / ".cluster/authority.pem").write_text("secret")
    return root


class Controller:
    """A Python that has the dependencies but, since it reads none of their .pth files, not the checkout."""

    def __init__(self, root):
        venv.create(root / "venv", symlinks=True)
        self.root, self.python = root, root / "venv/bin/python"
        (self.packages,) = root.glob("venv/lib/*/site-packages")
        (self.packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        assert run(self.python, "-c", "import ansible_collections.nodemend", cwd=root, check=False).returncode

    def galaxy(self, *arguments):
        command = ["env", f"ANSIBLE_HOME={self.root / 'ansible'}", self.python, "-m", "ansible", "galaxy", "collection"]
        run(*command, *arguments, cwd=self.root)
        return self.root / "ansible/collections" / COLLECTION

    def run_a_job(self, collection):
        with LocalCluster(
            self.root, collection=collection, ansible=(self.python, "-m", "ansible", "playbook")
        ) as cluster:
            (self.root / "one_host.ini").write_text("[nodemend_compute]\nhead")
            cluster.playbook("site", "-i", self.root / "one_host.ini", "--limit", "head")
            assert cluster.output(cluster.submit("--wait", "--", "expr", 6, "*", 7)) == "42\n"


@pytest.fixture
def controller(tmp_path):
    return Controller(tmp_path)


def test_from_a_wheel(source, controller, tmp_path):
    # This builds the wheel from the sdist, which tests both.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    run(
        controller.python,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-compile",
        "--ignore-installed",
        wheel,
    )
    assert "nodemend 0." in run(tmp_path / "venv/bin/nodemend", "--version").stdout
    controller.run_a_job(controller.packages / COLLECTION)


def test_from_a_galaxy_tarball(source, controller, tmp_path):
    controller.galaxy("build", source)
    (tarball,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(tarball) as archive:
        assert not [name for name in archive.getnames() if name.startswith(".")]
    controller.run_a_job(controller.galaxy("install", "--offline", tarball))


def test_from_a_git_url(source, controller):
    controller.run_a_job(controller.galaxy("install", f"git+file://{source}"))
