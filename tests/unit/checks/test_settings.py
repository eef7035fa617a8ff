import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.catalog import BUILT_IN, parse_checks
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.patterns import Matcher
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError

from tests.checking import check


def test_built_in_checks_can_be_changed_dropped_and_added_to():
    checks = parse_checks({"cpu": False, "memory": {"timeout": "1m30s"}, "home": {"kind": "mount", "path": "/home/"}})
    assert set(checks) == {kind.KIND for kind in BUILT_IN} - {"cpu"} | {"home"}
    assert (checks["memory"].timeout, checks["home"].path) == (90, "/home")


@pytest.mark.parametrize(("typed", "of_1000_gib"), [("10G", 10), ("10 GiB", 10), ("5%", 50), (" 2.5 % ", 25)])
def test_amounts_as_people_type_them(typed, of_1000_gib):
    assert check("disk", min_free=typed).min_free.of(1000 << 30) == of_1000_gib << 30


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ({"memroy": {}}, "checks.memroy: this is no built-in check, so it needs a kind; did you mean 'memory'?"),
        ({"memroy": False}, "checks.memroy: there is no such check to switch off"),
        ({"a": {"kind": "dsk"}}, "checks.a: there is no kind 'dsk'; did you mean 'disk'?"),
        ({"a": {"kind": ["disk"]}}, "checks.a: there is no kind"),
        ({"disk": {"min_fre": "1G"}}, "checks.disk: unknown key 'min_fre'; did you mean 'min_free'?"),
        ({"disk": {"min_free": "lots"}}, "checks.disk.min_free: 'lots' is not a size"),
        ({"disk": {"min_free": "120%"}}, "checks.disk.min_free: '120%' is not a percentage"),
        ({"disk": {"path": "scratch"}}, "checks.disk.path: 'scratch' is not an absolute path"),
        ({"disk": {"timeout": 0}}, "checks.disk: timeout must be above zero"),
        ({"disk": {"passes": 0}}, "checks.disk: passes must be 1 or more"),
        ({"disk": "10G"}, "checks.disk: expected settings"),
        ({"disk": {"hosts": "/(/"}}, "checks.disk.hosts: '(' is not a regular expression"),
        ({"disk": {"hosts": "{n[1-999999999]}"}}, "names more than"),
        ({"a": {"kind": "file"}}, "checks.a: path is missing"),
        ({"a": {"kind": "file", "path": "/x", "mode": 420}}, "write it in quotes"),
        ({"a": {"kind": "service", "unit": "--all"}}, "not the name of a systemd unit"),
        ({"a": {"kind": "socket"}}, "give either port or path"),
        ({"ipmi": {"address": "bmc"}}, "checks.ipmi: user is missing"),
        ({"kernel_log": {"rules": [{"match": "x", "verdict": "gait"}]}}, "rules[0].verdict: 'gait' is not known"),
        ({"a b": {}}, "cannot name a check"),
        (["disk"], "expected each check's name"),
        ({f"c{n}": {} for n in range(1001)}, "the limit is 1000"),
    ],
)
def test_a_wrong_definition_is_refused_by_name(checks, message):
    with pytest.raises(NodemendError) as refusal:
        parse_checks(checks)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("pattern", "fits", "does_not"),
    [
        ("n*", "n01", "gn01"),
        ("!login*", "n1", "login2"),
        ("/gpu[[:digit:]]+/", "biggpu12.site", "gpux"),
        (r"/\<ib0\>/", "up ib0 x", "ib01"),
        ("{n[01-10],login}", "n07", "n7"),
        ("!{n[01-10]}", "n11", "n10"),
    ],
)
def test_patterns(pattern, fits, does_not):
    assert Matcher(pattern)(fits)
    assert not Matcher(pattern)(does_not)
