"""Jobs per second on PostgreSQL beside SQLite, and the time from a leader's end until a job starts."""

import contextlib
import tempfile
from pathlib import Path

import uvloop

from tests.bench.bench_server import measure
from tests.integration.loopback import Loopback
from tests.integration.standby_rig import Pair
from tests.lab.standby.site import provisioned_site
from tests.postgresql import PostgreSQL
from tests.soak import takeovers

SLURMS_DEFAULT = 120


def throughput():
    with contextlib.closing(PostgreSQL()) as database:
        on_postgresql = {"database": database.new_database(), "url": "https://127.0.0.1"}
        for name, server in (("SQLite", {}), ("PostgreSQL", on_postgresql)):
            with tempfile.TemporaryDirectory() as root, Loopback(Path(root), [], server, quiet=True) as cluster:
                print(f"server alone, {name}: {uvloop.run(measure(cluster)):.0f} jobs/s")


def takeover(site, where):
    verdict = takeovers.run(site, takeovers.HARMS * 3)
    assert not verdict["violations"], verdict
    for name, (median, longest) in verdict["figures"].items():
        print(f"{where}, {name}: {median:.1f} s, at most {longest:.1f} s (target 15; Slurm waits {SLURMS_DEFAULT})")


def takeover_on_loopback():
    with (
        contextlib.closing(PostgreSQL()) as database,
        tempfile.TemporaryDirectory() as root,
        Pair(Path(root), database.new_database(), quiet=True) as pair,
    ):
        takeover(pair, "on loopback")


def main():
    throughput()
    takeover_on_loopback()
    site = provisioned_site()
    try:
        takeover(site, "in the lab")
    finally:
        site.machine.down()


if __name__ == "__main__":
    main()
