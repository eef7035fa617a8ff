"""The age of a stored moment."""

import dataclasses

import pytest
from ansible_collections.nodemend.hpc.files.agent.clock import Moment, since_boot

YEAR = 365 * 86400


@pytest.mark.parametrize("step", [0, YEAR, -YEAR])
def test_within_a_boot_the_wall_clock_plays_no_part(step):
    moment = Moment.ago(100)
    assert 100 <= dataclasses.replace(moment, wall=moment.wall + step).age() < 130


def test_over_a_reboot_the_wall_clock_counts():
    age = since_boot() + 500
    assert age <= dataclasses.replace(Moment.ago(age), boot_id="earlier", uptime=YEAR).age() < age + 30


def test_a_moment_of_an_earlier_boot_is_older_than_this_boot_whatever_the_wall_clock_says():
    booted = since_boot()
    assert booted <= dataclasses.replace(Moment.ago(-YEAR), boot_id="earlier").age() < booted + 30
