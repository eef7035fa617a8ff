"""What a checkpointed job's connections to outside services mean for it. Pure."""

from collections.abc import Iterator

from ...common.outside_services import parse_services

MAX_REFUSED = 8


def changes_outside(connect: list[str], licence_servers: list[str]) -> bool:
    """Whether the job may reach any service other than the site's licence servers."""
    exempt = parse_services(licence_servers) if connect else []
    return not all(any(each.covers(wanted) for each in exempt) for wanted in parse_services(connect))


def explain_refusals(refused: list[str], allowed: list[str]) -> Iterator[str]:
    """Say which option each of `Progress.refused` lacked."""
    if tcp := [each for each in refused if not each.endswith("/udp")]:
        options = " ".join(f"--connect {each}" for each in tcp)
        yield f"it was refused a connection to {', '.join(tcp)}, for which it needs {options}"
        hosts = {_short(each.partition(":")[0]) for each in tcp}
        if known := next((each for each in parse_services(allowed) if _short(each.host) in hosts), None):
            yield f"for FlexLM, --connect {known.ports[0]}@{known.host} covers the second port too"
    if udp := [each for each in refused if each.endswith("/udp")]:
        yield f"it could not reach {', '.join(udp)}: UDP needs --engine app"


def _short(host: str) -> str:
    """FlexLM often sends a client on under the host's other name."""
    return host if host[-1:].isdecimal() and host[:1].isdecimal() else host.partition(".")[0]
