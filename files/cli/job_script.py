"""Reads a job script, and gives its `#SBATCH` lines and the arguments of `sbatch` Slurm's meaning."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.text import printable
from ..common.slurm import hostlist, values
from ..common.slurm.options import SBATCH, SRUN, Given, Option, from_environment, split
from . import job_options

MAX_SCRIPT = 2 << 20
MAX_DIRECTIVES = 1000
MAX_WORDS = 200
MAX_HEADER = 256 << 10
MAX_NOTES = 20
_OWN = ("tasks", "cores-per-task", "memory", "scratch", "label", "queue", "retries", "name", "mail", "mail-to", "stdin")
"""Our own names, which such a line may use too."""
_COMMAND = re.compile(
    r"(?:^|[;&|(`{]|\b(?:then|do|else|time|exec|if|timeout \S+)\s)[ \t]*"
    r"(srun|scancel|scontrol|squeue|sacct|sinfo|sstat|sbcast|salloc)(?=\s|$)(?=(.{0,4000}))",
    re.MULTILINE,
)
_CONDITIONAL = ("SLURM_NTASKS", "SLURM_NTASKS_PER_NODE", "SLURM_CPUS_PER_TASK", "SLURM_MEM_PER_NODE")


class Script(NamedTuple):
    """A script and its options. `notes` are what its user should know of its lines."""

    text: str
    options: argparse.Namespace
    notes: list[str]
    for_slurm: bool


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise NodemendError(message)


class SlurmOptions:
    """Gathers options of Slurm's, in `options`, as those of `submit` that mean the same."""

    def __init__(self) -> None:
        self._parser = _Parser(add_help=False)
        job_options.add_job_options(self._parser)
        self.options = self._parser.parse_args([])
        self.options.echoed = {}
        self.notes: list[str] = []

    def read(self, words: list[str], where: str) -> list[str]:
        """Take the options at the front, and return the other words."""
        own = {name: Option(name, "", "=", "", "works", "") for name in _OWN}
        with _at(where):
            given, rest = split(words, {**SBATCH, **own})
        self.take(given, where)
        return rest

    def take(self, given: list[Given], where: str) -> None:
        for option, value in given:
            self.options.echoed[option.name] = value or ""
            if option.fate == "no effect":
                self.notes.append(f"{where}: --{option.name} has no effect here")
                continue
            with _at(where):
                for name, meant in self._translate(option.name, value, where).items():
                    self._parser.parse_args([f"--{name}" if meant is None else f"--{name}={meant}"], self.options)

    def _translate(self, name: str, value: str | None, where: str) -> Mapping[str, str | None]:
        """Our options for one of Slurm's. What none of ours can say is set at once."""
        options, text = self.options, value or ""
        if name in ("parsable", "quiet", "wait", "wrap", "get-user-env"):
            setattr(options, name.replace("-", "_"), text if name == "wrap" else True)
        elif name == "kill-on-invalid-dep":
            if text.lower() != "yes":
                raise NodemendError(f"--{name}={text} is not supported: such a job is always cancelled")
        elif name == "propagate":
            options.propagate = values.limits(text or "ALL")
        elif name in ("distribution", "gpu-bind", "tres-bind"):
            (values.distribution if name == "distribution" else values.binding)(text)
        elif name in ("cores-per-socket", "extra-node-info", "hint", "sockets-per-node", "threads-per-core"):
            options.implied_tasks = values.implied_tasks(options.echoed)
            self.notes.append(f"{where}: --{name} chooses no nodes and binds nothing here")
        elif name in ("nodelist", "nodefile"):
            names = hostlist.read(os.path.abspath(text) if name == "nodefile" else text)
            if not names and (name == "nodefile" or "/" in text):
                raise NodemendError(f"{text} names no node")
            options.required_nodes = list(dict.fromkeys(names))
        elif name == "exclude":
            return {name: hostlist.fold(hostlist.read(text)) if "/" in text else text}
        elif name == "exclusive":
            if text not in ("", "user"):
                raise NodemendError(f"--exclusive={text} is not supported: the queue knows no such groups")
            return {"exclusive-user" if text else "exclusive": None}
        elif name == "tres-per-task":
            return values.per_task(text)
        elif name in ("input", "output", "error"):
            return {"stdin" if name == "input" else name: os.devnull if text.lower() == "none" else text}
        elif name == "time" and (seconds := values.whole_minutes(text)) != values.time_limit(text):
            self.notes.append(f"{where}: as in Slurm, the time is rounded up to {seconds // 60:g} min")
            return {name: f"{seconds:.0f}s"}
        elif name == "signal":
            self._parser.parse_args([f"--signal={text}"], options)
            self._warn_steps(options.signal, where)
        else:
            if name == "constraint":
                options.labels = None
            return {name: value}
        return {}

    def _warn_steps(self, warning: dict[str, Any], where: str) -> None:
        if not warning["warn_script_only"]:
            if warning["warning_signal"] > 31:
                raise NodemendError("srun passes on signals up to 31; with B: in front the script can get any")
            warning["warn_steps_only"] = True
            self.notes.append(f"{where}: as in Slurm, only the tasks of srun get the signal; B: sends it to the script")


def read_script(path: str) -> Script:
    """The script in a file, or for `-` on standard input."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb") as file:
            content = file.read(MAX_SCRIPT + 1)
    except OSError as error:
        raise NodemendError(f"cannot read {path}: {error.strerror}; to run a command, put -- before it") from None
    return parse_script(content, path)


def parse_script(content: bytes, path: str) -> Script:
    """Read a script. A file that a Windows editor saved becomes the script that its author saw."""
    if b"\0" in content[:1024]:
        raise NodemendError(
            f"{path} is a program, or text in UTF-16; put -- before a program, and save a script as UTF-8"
        )
    if len(content) > MAX_SCRIPT:
        raise NodemendError(f"{path} is larger than {MAX_SCRIPT >> 20} MiB, the limit for a script")
    text = os.fsdecode(content.removeprefix(b"\xef\xbb\xbf")).replace("\r\n", "\n")
    if not text.strip():
        raise NodemendError(f"{path} is empty")
    if "\r" in text and "\n" not in text:
        raise NodemendError(f"{path} ends its lines with CR alone; save it with Unix line ends")
    lines, in_header = SlurmOptions(), True
    notes, directives, size = lines.notes, 0, 0
    for number, line in enumerate(text.split("\n"), 1):
        where = f"{path}, line {number}"
        if not re.match(r"#SBATCH(\s|-|$)", line):
            if re.match(r"\s+#SBATCH\s+-|#sbatch\s+-", line) and in_header:
                notes.append(f"{where} has no effect, as in Slurm: #SBATCH must begin the line, in capitals")
            elif re.match(r"#(PBS|BSUB)\s+-", line) and in_header:
                notes.append(f"{where} has no effect, though Slurm would read it; say it in an #SBATCH line")
            in_header = in_header and (not line.strip() or line.lstrip().startswith("#"))
        elif not in_header:
            notes.append(f"{where} has no effect, as in Slurm: it comes after the first command")
        else:
            directives, size = directives + 1, size + len(line)
            if directives > MAX_DIRECTIVES or size > MAX_HEADER:
                raise NodemendError(
                    f"{where}: a script has at most {MAX_DIRECTIVES} #SBATCH lines, of {MAX_HEADER >> 10} KiB in all"
                )
            _read_directive(lines, line[len("#SBATCH") :], where)
    notes += itertools.islice(_doomed_calls(text, path), MAX_NOTES)
    return Script(text.lstrip(), lines.options, notes, directives > 0)


def script_spec(
    script: Script, path: str, given: argparse.Namespace, environment: Mapping[str, str]
) -> tuple[dict[str, Any], argparse.Namespace, list[str]]:
    """The fields of a JobSpec for a script, all its options, and what its user should know.

    The `given` options outrank the SBATCH_ variables, and those the script's lines.
    """
    variables = SlurmOptions()
    for each in from_environment(environment, SBATCH) if script.for_slurm else ():
        variables.take([each], each[0].variable)
    options = job_options.overlay(job_options.overlay(script.options, variables.options), given)
    spec = {"script": script.text, "name": printable(os.path.basename(path))[:256]}
    with _at(path):
        asked = job_options.to_spec(options, environment, for_slurm=script.for_slurm)
    if options.deadline and "time-min" in options.echoed:
        raise NodemendError(f"{path}: --time-min is not supported with --deadline: the queue shortens no time limit")
    notes = [*script.notes, *variables.notes, *(_surprises(script.text, options, asked) if script.for_slurm else ())]
    if script.for_slurm and os.path.isfile(path):
        asked["slurm_variables"]["NODEMEND_SCRIPT"] = os.path.abspath(path)
    if script.for_slurm and not getattr(options, "uploads", False):
        spec["output"] = "slurm-%A_%a.out" if options.array else "slurm-%j.out"
    return {**spec, **asked}, options, notes


def _surprises(text: str, options: argparse.Namespace, spec: dict[str, Any]) -> Iterator[str]:
    """Where a line for Slurm means something else than the same option of `submit` does."""
    variables = spec["slurm_variables"]
    if not text.startswith("#!"):
        yield "the script has no #! line, which Slurm asks for, so /bin/sh runs it"
    if options.array and "ARRAY_JOB_ID" in text and "scancel" in text:
        meant = "that task" if re.search("scancel.{0,200}SLURM_JOB_?ID", text) else "the whole array"
        yield f"the array's id is also its first task's; when that task gives it to scancel, it means {meant}"
    for name in _CONDITIONAL:
        if name not in variables and re.search(rf"\$(\{{{name}\}}|{name}\b)", text):
            yield f"as in Slurm, {name} is not set, since no option gives it"
    if len(listed := getattr(options, "required_nodes", None) or ()) > 1 and not options.nodes:
        yield f"as in Slurm, the job gets {spec['nodes']} of the {len(listed)} nodes in --nodelist; --nodes picks fewer"
    if options.nodes and spec["nodes"] < options.nodes[0]:
        yield f"as in Slurm, the job gets {spec['nodes']} nodes and not {options.nodes[0]}: it has no more tasks"
    if options.total_gpus and options.nodes and spec["gpus"] * spec["nodes"] != options.total_gpus[1]:
        yield f"every node of a job has as many GPUs, so this one gets {spec['gpus'] * spec['nodes']}"
    if "ALL" not in values.exports(variables.get("SLURM_EXPORT_ENV", "ALL").upper()) and "srun" in text:
        yield "as in Slurm, --export holds for srun's tasks too, unless the script sets SLURM_EXPORT_ENV=ALL"


def _doomed_calls(text: str, path: str) -> Iterator[str]:
    """The calls of Slurm's commands that will fail, as far as the text shows."""
    code = re.sub(r"(?m)^[ \t]*#.*", "", text).replace("\\\n", " \r")
    for call in itertools.islice(_COMMAND.finditer(code), 1000):
        try:
            if call[1] == "srun":
                _vet_srun(call[2])
            elif call[1] == "scancel":
                if re.match(r"[^;&|#]*?(\s(-[AnpqRtuw]|--(me|name|user|state|partition))|_\[|ID\}?\.\w)", call[2]):
                    raise NodemendError("it takes only ids like 17 and 17_3")
            elif call[1] != "scontrol" or not re.match(r"\s+(-\S+\s+)*(show\s+(host|job)|requeue\s|\$)", call[2]):
                more = " but for show hostnames, show hostlist, show job and requeue" * (call[1] == "scontrol")
                raise NodemendError(f"jobs on this queue have no {call[1]}{more}")
        except NodemendError as error:
            line = 1 + code.count("\n", 0, call.start(1)) + code.count("\r", 0, call.start(1))
            yield f"{path}, line {line}: {call[1]} will fail: {error}"


def _vet_srun(line: str) -> None:
    words: list[str] = []
    with contextlib.suppress(ValueError):
        for word in itertools.islice(_words(re.split(r"[;&|<>()`]", line)[0]), MAX_WORDS):
            words.append(word)
    # A word with a variable may turn into any option, and the line may have been cut before a value.
    known = itertools.takewhile(lambda word: not re.match(r"-[\w-]*\$", word), words)
    parsers = {"distribution": values.distribution, "gres": values.gres, "tres-per-task": values.per_task}
    for option, value in split([*known, "$"], SRUN)[0]:
        parse = values.binding if option.name in ("gpu-bind", "tres-bind") else parsers.get(option.name)
        if parse and value and "$" not in value:
            parse(value)


def _read_directive(lines: SlurmOptions, line: str, where: str) -> None:
    with _at(where):
        words = list(itertools.islice(_words(line), MAX_WORDS + 1))
        if len(words) > MAX_WORDS:
            raise NodemendError(f"it has more than {MAX_WORDS} words; split the line")
    if words and "#" not in words[-1] and f"{words[-1]}#" in line:
        lines.notes.append(
            f"{where}: as in Slurm, the # after {words[-1][:80]!r} starts a comment, unless it is quoted"
        )
    if (rest := lines.read(words, where)) and rest[0].lower() in ("hetjob", "packjob"):
        raise NodemendError(f"{where}: there are no heterogeneous jobs; use srun --multi-prog")
    if rest or "wrap" in lines.options:
        raise NodemendError(f"{where}: {(rest or ['--wrap'])[0][:80]!a} is not an option here; change or remove it")


@contextlib.contextmanager
def _at(where: str) -> Iterator[None]:
    try:
        yield
    except (NodemendError, ValueError) as error:
        raise NodemendError(f"{where}: {error}") from None


def _words(line: str) -> Iterator[str]:
    """A directive's words. As in Slurm, a `#` that is not quoted starts a comment, also within a word."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, "#"
    return iter(lexer.get_token, None)
