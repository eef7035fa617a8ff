"""The storage and criu roles on hosts with no NFS. test_storage_role_vm.py has the export and the mounts."""

import pytest

from tests.lab.builds.helpers import apply, changes, refusal

OWN = {"storage_root": "/srv/own-jobs", "storage_image": "/var/tmp/jobs.img"}


@pytest.fixture
def disk(bare_lab):
    device = bare_lab.sh("head", "truncate -s 200M /scratch/disk; losetup --find --show /scratch/disk")
    yield device
    bare_lab.sh("head", f"losetup --detach {device}; rm /scratch/disk")


@pytest.mark.parametrize(
    ("fill", "named"),
    [("mkswap $disk", "holds swap"), ("echo raw | dd of=$disk bs=1M seek=199 conv=fsync", "data of an unknown kind")],
)
def test_a_device_with_data_is_never_formatted(bare_lab, disk, fill, named):
    before = bare_lab.sh("head", f"disk={disk}; {fill} >&2; cksum < $disk")
    assert named in refusal(bare_lab, "storage", "--limit=head", **OWN, storage_device=disk)
    assert bare_lab.sh("head", f"cksum < {disk}") == before


@pytest.mark.slow
def test_an_image_is_made_mounted_and_kept(bare_lab):
    lab = bare_lab
    assert "free, needs 900T" in apply(lab, "storage", "--limit=head", check=False, **OWN, storage_image_size="900 TiB")
    apply(lab, "storage", "--limit=head", **OWN, storage_image_size="256 MiB")
    assert lab.sh("head", "findmnt -no FSTYPE /srv/own-jobs; touch /srv/own-jobs/kept") == "btrfs"
    assert lab.sh("head", "ls /var/tmp/jobs.img*; stat -c %a /var/tmp/jobs.img").split() == ["/var/tmp/jobs.img", "600"]
    assert changes(apply(lab, "storage", "--limit=head", **OWN)) == 0
    assert "unmount it first" in refusal(lab, "storage", "--limit=head", **{**OWN, "storage_image": "/var/tmp/other"})

    lab.sh("head", "systemctl stop /srv/own-jobs")
    apply(lab, "storage", "--limit=head", **OWN)
    assert lab.ok("head", "test -e /srv/own-jobs/kept; systemctl stop /srv/own-jobs")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "settings", "named"),
    [
        ("head", {"storage_root": "/etc"}, "/etc holds files"),
        ("head", {"storage_root": "/scratch"}, "is a mount that this role did not make"),
        ("head", {"storage_root": "/srv/x; true"}, "write a plain path"),
        ("head", {"storage_image_size": "lots"}, "write it like 500G"),
        ("head", {"storage_root": "/srv/new", "storage_device": "/dev/absent"}, "is not a block device"),
        ("n1", {"storage_root": "/srv/new"}, "is not the job storage of head"),
        ("n1", {"storage_share": "nfs"}, "set storage_share: existing"),
    ],
)
def test_bad_settings_change_nothing(bare_lab, host, settings, named):
    assert named in refusal(bare_lab, "storage", f"--limit={host}", **settings)


@pytest.mark.slow
def test_criu_from_a_site_package(bare_lab):
    bare_lab.sh("n2", "apt-get update; apt-get download criu", cwd="/var/tmp")
    [package] = bare_lab.path("n2", "/var/tmp").glob("criu_*.deb")
    assert changes(apply(bare_lab, "criu", "--limit=n3", criu_package_files=[str(package)])) > 0
    assert changes(apply(bare_lab, "criu", "--limit=n3", criu_package_files=[str(package)])) == 0
