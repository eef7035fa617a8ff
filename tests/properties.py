"""What the property tests share. They are seeded; PROPERTY_EFFORT=100 tries a hundred times as many examples."""

import dataclasses
import os
import typing

from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

ODD = (*" \t\n\r\0\\'\"#$%&*()[]{}!^,.:;/=@|+-_~²٣İ\udcff", "0", "1", "07", "9" * 11, "9" * 31, "a", "n")
SCALARS = (
    *(None, True, False, 0, 1, -1, 2, 7411, 2**63, 10**99, 0.5, -0.5, 1e308, float("inf"), float("nan")),
    *("", " ", "a", "/", "/a", "/a\0", "~\0", "\udcff", "\ud800", "1", "5%", "10G", "1h", "0s", "²", "0644", "1:3"),
    *("/(/", "!a*", "{n[1-3]}", "n[1-", "[z-a]", "https://a", "https://[", "a:b", "a@b", "remount", "fence", "gate"),
)


def seeded(examples):
    return settings(
        max_examples=examples * int(os.environ.get("PROPERTY_EFFORT", "1")),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def attempt(parse, *arguments):
    """The result, or None for a refusal that says something."""
    try:
        return parse(*arguments)
    except NodemendError as error:
        assert str(error)
        return None


def text_of(*pieces, most=10):
    """Made of a grammar's own pieces and odd ones, which gets further into a parser than random text does."""
    return st.lists(st.sampled_from(pieces) | st.sampled_from(ODD), max_size=most).map("".join)


def damaged(sample, *pieces):
    """The sample with a stretch of it replaced."""
    return st.builds(
        lambda at, length, new: sample[:at] + new + sample[at + length :],
        st.integers(0, len(sample)),
        st.sampled_from([0, 1, 5, 50, len(sample)]),
        text_of(*pieces or ODD, most=3),
    )


def any_data(random, depth=2):
    """Whatever YAML can hold."""
    shape, count = random.randrange(6) if depth else 5, random.randrange(3)
    if shape == 0:
        return [any_data(random, depth - 1) for _ in range(count)]
    if shape == 1:
        return {random.choice(SCALARS): any_data(random, depth - 1) for _ in range(count)}
    return random.choice(SCALARS)


def data_for(kind, random):
    """Mostly of the shape that `records.build` wants for this type, with any values."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if not random.randrange(8):
        return any_data(random)
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        names = [field.name for field in dataclasses.fields(kind) if field.init]
        return {
            name: data_for(hints[name], random) for name in random.sample(names, min(random.randint(1, 2), len(names)))
        }
    if origin is list:
        return [data_for(arguments[0], random) for _ in range(random.randrange(3))]
    if origin is dict:
        return {random.choice(SCALARS): data_for(arguments[1], random)}
    if origin is typing.Literal:
        return random.choice(arguments)
    if type(None) in arguments:
        return data_for(arguments[0], random)
    return random.choice([value for value in SCALARS if type(value) is kind] or SCALARS)


randoms = st.randoms(use_true_random=True)
"""Seeded by Hypothesis, and cheap enough to draw many documents from in each example."""
