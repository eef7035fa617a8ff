"""One converter for each of NHC's checks. It yields the settings of the checks that mean the same."""

from __future__ import annotations

import functools
import math
import re
import stat
from collections.abc import Callable, Iterator

from ....plugins.module_utils.checks.kinds.file import TYPES
from ....plugins.module_utils.errors import NodemendError
from .arguments import Arguments, Settings, count, kibibytes, number, pattern, patterns, size

Converted = Iterator[Settings]
_TESTED_TYPES = {"b": "block", "c": "character", "d": "directory", "f": "file", "p": "fifo", "S": "socket"}


def _mount(given: Arguments, writable: bool | None = None) -> Converted:
    if given.words and given.words[0].startswith("/"):
        path, source, kind, options = given.exactly(1, 4)
        paths, sources, kinds, all_options = [path], [source], [kind], [options] if writable is None else []
    else:
        given.options("0rE:F:O:e:f:o:s:t:", actions="reE")
        paths = given.all("fF") + given.words or given.some()
        sources, kinds, all_options = given.all("s"), given.all("t"), given.all("o")
    for path in paths:
        yield {
            "kind": "mount",
            "path": path,
            "source": patterns(sources),
            "type": patterns(kinds),
            "options": patterns(all_options),
            "writable": writable,
            "gate": given.gate(),
        }


def _disk(given: Arguments, keys: tuple[str, ...], read: Callable[[str], object]) -> Converted:
    """NHC passes a path that is no mount point, whatever its disk holds."""
    path, *limits = given.exactly(2 if len(keys) == 1 else 1, len(keys) + 1)
    settings = dict(zip(keys, map(read, limits)))
    yield {"kind": "disk", "path": path, **settings, "writable": False, "only_if_mounted": True}


def _cpus(given: Arguments) -> Converted:
    counts = (number(text) or None for text in given.exactly(0, 3))
    yield {"kind": "hardware", **dict(zip(("sockets", "cores", "threads"), counts))}


def _memory_size(given: Arguments, key: str) -> Converted:
    """A fudge in percent is of what the node has, which moves the limits by a little more or less than that."""
    least, most, fudge = given.exactly(0, 3)
    share = (number(fudge[:-1]) or 0) / 100 if fudge.endswith("%") else 0
    slack = kibibytes(fudge) if fudge and not fudge.endswith("%") else 0
    yield {
        "kind": "hardware",
        f"min_{key}": least and f"{max(math.ceil(kibibytes(least) / (1 + share) - slack), 0)}K",
        f"max_{key}": f"{int(kibibytes(most) / (1 - share) + slack)}K" if most and share < 1 else None,
    }


def _memory_free(given: Arguments, key: str) -> Converted:
    yield {"kind": "memory", "min_available": 0, key: size(*given.exactly(1, 1)), "excuse_jobs": False}


def _interface(given: Arguments) -> Converted:
    yield {"kind": "network", "interface": given.exactly(1, 1)[0], "link": False}


def _infiniband(given: Arguments) -> Converted:
    rate, device = given.exactly(0, 2)
    port = device if ":" in device else f"{device or '*'}:*"
    yield {"kind": "infiniband", "port": port, "speed": rate and f"{rate}G"}


def _load(given: Arguments) -> Converted:
    limits = dict(zip(("max_load_1m", "max_load_5m", "max_load_15m"), given.exactly(0, 3)))
    yield {"kind": "cpu", **limits, "excuse_jobs": False}


def _selection(given: Arguments, default: str | None) -> Settings:
    match = pattern(given.last("m") or default)
    key = "command" if given.has("f") else "program"
    return {"kind": "process", key: match, "user": pattern(given.last("u")), "gate": given.gate()}


def _service(given: Arguments) -> Converted:
    given.options("0E:SVcd:e:fkm:rsu:v", actions="SrcskeE")
    service = " ".join(given.some())
    yield {**_selection(given, f"*{given.last('d') or service}"), "max_count": 0 if given.has("skE") else None}


def _daemon(given: Arguments, max_count: int | None = None) -> Converted:
    name, user, rest = given.exactly(1, 3)
    command = f"*{name} {rest}*" if rest else f"*{name}*"
    yield {"kind": "process", "command": command, "user": pattern(user), "max_count": max_count}


def _consumption(given: Arguments, key: str, read: Callable[[str], object]) -> Converted:
    given.options("0Kfalskr:u:m:e:", actions="Kkre")
    yield {**_selection(given, None), key: read(*given.exactly(1, 1))}


def _paths(given: Arguments) -> list[str]:
    if any(re.search(r"[*?[]", path) for path in given.some()):
        raise NodemendError("it has a wildcard in a path; name each file")
    return given.words


def _file_test(given: Arguments) -> Converted:
    given.options("!abcdefghkprsuwxGLOS")
    kinds = {kind for letter, kind in {**_TESTED_TYPES, "h": "link", "L": "link"}.items() if given.has(letter)}
    bits = sum(bit for letter, bit in (("k", 0o1000), ("g", 0o2000), ("u", 0o4000)) if given.has(letter))
    if len(kinds) > 1:
        raise NodemendError("it asks for two types of file at once; split the line")
    settings = {
        "type": next(iter(kinds), None),
        "access": [word for letter, word in zip("rwx", ("read", "write", "execute")) if given.has(letter)],
        "empty": False if given.has("s") else None,
        "mode_includes": f"{bits:o}" if bits else None,
        "owner": "0" if given.has("O") else None,
        "group": "0" if given.has("G") else None,
    }
    if given.has("!") and not given.has("ae"):
        raise NodemendError("-! has a counterpart only together with -e")
    for path in _paths(given):
        yield {"kind": "file", "path": path, **({"absent": True} if given.has("!") else settings)}


def _mode(text: str | None, key: str) -> Settings:
    """From NHC 1.5 on, a mode has the file's type in it too."""
    if not text:
        return {}
    if not re.fullmatch(r"[0-7]{1,7}|0x[0-9a-fA-F]{1,8}", text):
        raise NodemendError(f"{text!r} is not a mode")
    mode = int(text, 16 if "x" in text else 8) & 0xFFFF
    return {key: f"{stat.S_IMODE(mode):04o}", **({"type": TYPES.get(stat.S_IFMT(mode))} if mode > 0o7777 else {})}


def _file_stat(given: Arguments) -> Converted:
    given.options("G:M:P:T:U:g:m:n:o:p:t:u:")
    if given.has("t") != given.has("T"):
        raise NodemendError("-t and -T have a counterpart only together")
    for path in _paths(given):
        yield {
            "kind": "file",
            "path": path,
            "owner": given.last("u") or given.last("U"),
            "group": given.last("g") or given.last("G"),
            **_mode(given.last("mp"), "mode"),
            **_mode(given.last("MP"), "mode_includes"),
            "device": f"{given.last('t')}:{given.last('T')}" if given.has("t") else None,
            "newer_than": number(given.last("n")),
            "older_than": number(given.last("o")),
        }


def _file_contents(given: Arguments) -> Converted:
    path, *wanted = given.some()
    yield {"kind": "file", "path": path, "contains": patterns(wanted)}


def _command(given: Arguments, known: str) -> Converted:
    given.options(known)
    yield {
        "kind": "command",
        "command": (given.last("e") or "").split() or given.some(),
        "status": number(given.last("r")) or None,
        "output": patterns(given.all("m")),
        "timeout": number(given.last("t")) or 5,
    }


def _dmesg(given: Arguments) -> Converted:
    """A forbidden line becomes a rule of the kernel log, which users' text cannot set off and `clear` can lift."""
    given.options("m:r:t:")
    wanted = patterns(given.all("m"))
    forbidden = [text[1:] for text in wanted if text.startswith("!")]
    if rules := [{"match": _message_regex(text), "verdict": "gate", "name": "dmesg"} for text in forbidden]:
        yield {"kind": "kernel_log", "rules": [*rules, {"match": "", "verdict": "ok"}]}
    if (required := [text for text in wanted if not text.startswith("!")]) or not wanted:
        yield {"kind": "command", "command": ["dmesg"], "output": required, "timeout": number(given.last("t")) or 5}


def _message_regex(text: str) -> str:
    """A rule sees the message without the time that dmesg puts before it."""
    if len(text) > 1 and text[0] == text[-1] == "/":
        return re.sub(r"^\^\\\[.*?\\\](?: |\\s|\[\[:space:\]\])?[*+]?", "^", text[1:-1])
    pieces = re.findall(r"\[[!^]?[^]]+\]|.", text.strip("*"))
    special = {"*": ".*", "?": ".", " ": " "}
    body = "".join(special.get(x) or (x.replace("[!", "[^") if len(x) > 1 else re.escape(x)) for x in pieces)
    return "^" * (not text.startswith("*")) + body + "$" * (not text.endswith("*"))


def _ping(given: Arguments) -> Converted:
    given.options("I:W:c:i:s:t:w:")
    options = [word for letter in "IWcistw" if (value := given.last(letter)) for word in (f"-{letter}", value)]
    options += [] if given.has("cw") else ["-c", "3"]
    for target in given.some():
        yield {"kind": "command", "command": ["ping", "-q", "-n", *options, target], "timeout": 30}


def _socket(given: Arguments) -> Converted:
    given.options("0a!n:p:s:l:u:d:e:E:", actions="eE")
    address, _, port = (given.last("l") or "").rpartition(":")
    protocol = (given.last("p") or "tcp").lower().rstrip("46")
    if not port.isdigit() or (given.last("s") or "LISTEN").upper() not in ("LISTEN", "UNCONN"):
        raise NodemendError("only a listener on a numbered TCP or UDP port has a counterpart")
    yield {
        "kind": "socket",
        "protocol": protocol,
        "port": number(port),
        "address": pattern(address.strip("[]")),
        "user": pattern(given.last("u")),
        "program": pattern(given.last("d")),
        "absent": given.has("!") or None,
        "gate": given.gate(),
    }


def _dmi(given: Arguments) -> Converted:
    negated = given.words[:1] == ["!"]
    given.words = given.words[negated:]
    given.options("!nt:")
    wanted = " ".join(given.some())
    if wanted.startswith("!"):
        raise NodemendError("a negated pattern here passes on any other line; use -n")
    yield {"kind": "dmi", "type": given.last("t"), "contains": patterns(["!" * (negated or given.has("!n")) + wanted])}


def _dmi_raw(given: Arguments) -> Converted:
    anywhere = [re.sub(r"^(!?)(?!!|/.*/$)(.+)", r"\1*\2*", text) for text in given.some()]
    yield {"kind": "command", "command": ["dmidecode"], "output": patterns(anywhere), "interval": "1h", "passes": 1}


def _built_in(given: Arguments, checks: str) -> Converted:
    given.notes.append(f"nothing to set, since the built-in {checks}")
    return iter(())


_with = functools.partial
CONVERTERS: dict[str, Callable[[Arguments], Converted]] = {
    "check_fs_mount": _mount,
    "check_fs_mount_rw": _with(_mount, writable=True),
    "check_fs_mount_ro": _with(_mount, writable=False),
    "check_fs_free": _with(_disk, keys=("min_free",), read=size),
    "check_fs_used": _with(_disk, keys=("max_used",), read=size),
    "check_fs_size": _with(_disk, keys=("min_size", "max_size"), read=size),
    "check_fs_ifree": _with(_disk, keys=("min_free_inodes",), read=count),
    "check_fs_iused": _with(_disk, keys=("max_used_inodes",), read=count),
    "check_fs_inodes": _with(_disk, keys=("min_inodes", "max_inodes"), read=count),
    "check_hw_cpuinfo": _cpus,
    "check_hw_physmem": _with(_memory_size, key="memory"),
    "check_hw_swap": _with(_memory_size, key="swap"),
    "check_hw_mem": _with(_memory_size, key="memory_with_swap"),
    "check_hw_physmem_free": _with(_memory_free, key="min_available"),
    "check_hw_swap_free": _with(_memory_free, key="min_free_swap"),
    "check_hw_mem_free": _with(_memory_free, key="min_available_with_swap"),
    "check_hw_eth": _interface,
    "check_hw_gm": _interface,
    "check_hw_ib": _infiniband,
    "check_hw_mcelog": _with(_built_in, checks="checks ecc and kernel_log watch machine checks"),
    "check_nv_healthmon": _with(_built_in, checks="check gpu watches NVIDIA GPUs"),
    "check_nvsmi_healthmon": _with(_built_in, checks="check gpu watches NVIDIA GPUs"),
    "check_ps_loadavg": _load,
    "check_ps_service": _service,
    "check_ps_daemon": _daemon,
    "check_ps_blacklist": _with(_daemon, max_count=0),
    "check_ps_cpu": _with(_consumption, key="max_cpu", read=lambda text: text.rstrip("%") + "%"),
    "check_ps_physmem": _with(_consumption, key="max_memory", read=size),
    "check_ps_time": _with(_consumption, key="max_cpu_time", read=lambda text: re.sub(r"(?i)(m\d+)$", r"\1s", text)),
    "check_file_test": _file_test,
    "check_file_stat": _file_stat,
    "check_file_contents": _file_contents,
    "check_cmd_status": _with(_command, known="r:t:"),
    "check_cmd_output": _with(_command, known="e:m:r:t:"),
    "check_cmd_dmesg": _dmesg,
    "check_net_ping": _ping,
    "check_net_socket": _socket,
    "check_dmi_data_match": _dmi,
    "check_dmi_raw_data_match": _dmi_raw,
}
