"""Single values that people type: any text is read or refused, and what has a meaning keeps it."""

import datetime
import fnmatch
import itertools
import subprocess
import sys
from random import Random

import pytest
from ansible_collections.nodemend.hpc.files.cli import spellings
from ansible_collections.nodemend.hpc.files.common import job_paths
from ansible_collections.nodemend.hpc.files.common.slurm import hostlist, values
from ansible_collections.nodemend.hpc.plugins.module_utils import client, ranges, units
from ansible_collections.nodemend.hpc.plugins.module_utils.checks import patterns, settings
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.jobs import JobSpec
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery import job_states, scratch
from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet
from hypothesis import example, given
from hypothesis import strategies as st

from tests.properties import attempt, seeded, text_of

SPELLINGS = "count time_limit memory gpus gres constraint array dependencies warning mail start_time"
PARSERS = [
    *(getattr(spellings, name) for name in SPELLINGS.split()),
    *(getattr(settings, f"parse_{name}") for name in ("share", "space", "count", "speed", "path", "command")),
    *(values.node_range, values.per_task, values.distribution, values.binding, values.limits, hostlist.expand),
    units.parse_size,
    units.parse_duration,
    scratch.parse_age,
    lambda text: job_states.parse_job_ids(text.split(",")),
    ranges.expand,
    patterns.Matcher,
    lambda text: patterns.Matcher(f"/{text}/"),
    lambda text: job_paths.output_path(text, JobSpec("/", ["true"]), 1, "ann", "n1", None, None),
]
WORDS = ("G", "m", "B", "iB", "ms", "gpu", "afterok", "USR1", "end", "[1-3]", "[:alpha:]", "(?", "%j")


@seeded(200)
@given(st.text() | text_of(*WORDS))
@example("n[1-3]99999999999")
@example("[z-a]")
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_any_text_is_read_or_refused(text):
    for parse in PARSERS:
        attempt(parse, text)


@pytest.mark.parametrize("piece", ["1", " ", "a", "[", "(", "1:", "1,", "-1", "a&", "1s", "n[1-9]"])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_long_text_is_read_or_refused(piece):
    """A parser that backtracks or expands never comes back from these."""
    for parse in PARSERS:
        attempt(parse, piece * 5000 + "!")


@seeded(50)
@given(st.integers(0, 2**55), st.floats(0, 1e9))
def test_what_is_printed_reads_back_as_closely_as_it_was_printed(size, seconds):
    assert units.parse_size(units.format_size(size)) == pytest.approx(size, rel=0.05)
    assert units.parse_duration(units.format_duration(seconds)) == pytest.approx(seconds, rel=0.05, abs=0.01)


@seeded(30)
@given(st.integers(0, 400), st.integers(0, 23), st.integers(0, 59), st.integers(0, 59))
def test_every_spelling_of_a_time_means_the_same(d, h, m, s):
    hours = d * 24 + h
    spelt = (f"{d}-{h}:{m}:{s}", f"{hours:02}:{m:02}:{s:02}", f"{hours * 60 + m}:{s}", f"{d}d {h}H{m}min {s} s")
    assert set(map(spellings.time_limit, spelt)) == {hours * 3600 + m * 60 + s}


@seeded(30)
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 30), st.integers(1, 5)), min_size=1, max_size=4))
def test_an_array_has_each_index_of_its_spans_once(spans):
    text = ",".join(f"{first}-{first + more}:{step}" for first, more, step in spans)
    wanted = [i for i in range(130) if any(0 <= i - a <= more and not (i - a) % step for a, more, step in spans)]
    assert spellings.array(f"{text}%3") == (wanted, 3)


TERMS = ("n1", "n01", "n[1-4]", "n[03-12]", "n[1,5-9/2]", "r[1-2]n[2-3]", "r1n2", "n1[8-10]", "n[1-2]0", "login")


@seeded(60)
@given(st.sampled_from(TERMS), st.lists(st.tuples(st.sampled_from(",,,!&^"), st.sampled_from(TERMS)), max_size=4))
def test_a_range_means_what_it_does_to_clustershell(first, more):
    pattern = first + "".join(itertools.chain(*more))
    assert sorted(ranges.expand(pattern)) == sorted(NodeSet(pattern, resolver=RESOLVER_NOGROUP))


@seeded(10)
@given(st.randoms(use_true_random=True), st.sampled_from([0, 2, 20, 300]))
@example(Random(0), 3000)
def test_folded_names_expand_to_themselves(random, count):
    shapes = ("n{}", "n{:03}", "r{}c{}n{}", "{}-ib", "login", "x" + "9" * 120)
    names = {random.choice(shapes).format(*random.choices(range(500), k=3)) for _ in range(count)}
    assert sorted(ranges.expand(ranges.fold(names))) == sorted(names)


@pytest.mark.parametrize(
    "pattern",
    [
        "n[1-99999999999]",
        "n[1-999]a[1-999]",
        "n[1-999999999]a[]",
        "n[1-9_999_999_999]",
        "n99999999[1-10]",
        f"n[{'0' * 69}1-{'0' * 59}99999999999]",
        "x" * 10_000 + "[1-99999]",
    ],
    ids=range(7),
)
def test_a_range_that_would_fill_the_memory_is_refused(pattern):
    with pytest.raises(NodemendError):
        ranges.expand(pattern)


@seeded(50)
@given(st.text("ab*?", max_size=5), st.text("ab", max_size=4))
def test_a_glob_matches_as_in_a_shell_and_its_negation_does_not(glob, text):
    assert patterns.Matcher(glob)(text) == fnmatch.fnmatchcase(text, glob) != patterns.Matcher(f"!{glob}")(text)


@seeded(100)
@given(text_of("https://", "http://", "head", ":7411", "[::1]", "..", "a" * 64, "ann:x@", most=5))
def test_an_address_is_refused_or_is_one_that_a_socket_takes(text):
    for parse, url in itertools.product((client.https_address, client.proxy_address), (text, f"https://{text}")):
        if address := attempt(parse, url):
            host, port = address
            assert host.encode("idna") and host.isprintable() and 0 < port < 65536


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-05T07:00Z",
        "2027-03-05 08:00:00+01:00",
        "2027-03-05T08:00:00.000+0100",
        "20270305T020000-05",
        "2027-03-05T09:00",
    ],
)
def test_a_time_may_have_any_form_of_iso_8601(text):
    program = f"from {spellings.__name__} import moment; print(moment({text!r}))"
    said = subprocess.check_output([sys.executable, "-c", program], env={"TZ": "EET-2"})
    assert float(said) == datetime.datetime(2027, 3, 5, 7, tzinfo=datetime.UTC).timestamp()


@pytest.mark.parametrize("text", ["", "+2", "2h", "friday", "05.03.2027", "2027-13-01", "+2 fortnights"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(NodemendError, match="write it like"):
        spellings.moment(text)
