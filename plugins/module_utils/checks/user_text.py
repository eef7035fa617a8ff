"""Where a log's message holds text that a user chose, such as the name of a process, a file or a mount's source."""

from __future__ import annotations

import re
from typing import NamedTuple

CUT_AT = 900
"""The kernel cuts a message near 1,000 bytes. Only a user's text is so long, and the telling end is then lost."""

NAME = r"(?:\\x[0-9a-f]{2}|.){0,15}"
"""A process's name. /dev/kmsg escapes the bytes that are not printable."""
_AFTER_NAME = (
    r" ?[\[(](?:pid )?\d+[\])]|/\d+[: ]| (?:invoked|uses|using|calls|wrote|sets|tried|passes|requested|should) "
    r"|: (?:page allocation|vmalloc|attempt to access|calling unsupported|uninitialized|using depr|Corrupted page)"
    r"|: potentially unexpected| +[RSDTtXZPI] +(?:running task|[0-9a-f]+ +\d+ )"
)
_AFTER_PATH = r": (?:Can't (?:open|lookup) blockdev|Can't mount, would change|potentially unexpected fatal signal)"
_BEFORE_NAME = (
    r"(?i:\b(?:comm|task|name|process|program|pid|victim))[ =:]+(?:\d+ ?)?[(`'\"]?|\bby |s! \[|#[AD][CB]: |[`'\"]"
    r"|^(?:traps|note|mmap|uprobe|Lockdown|SELinux|JBD2|x86/PAT|futex_wake_op|sctp|coredump|VFS: Warning|\w+_\w+): "
    r"|^\[ *\d+\](?: +-?\d+)+ |atomic: |Killing |SIGBUS to "
)
_BEFORE_PATH = (
    r"^(?:audit|overlayfs|cgroup|fuse|fuseblk|tmpfs|ramfs|proc|sysfs|devpts|mqueue|binfmt_misc): "
    r"|(?: error|ax):? ?\w+ in "
    r"|\b(?:File:|file|path|parameter|value for|launched|attach of) |^process '|(?:task_memcg|cpuset|oom_memcg)="
    r"|^(?:Task in|Memory cgroup stats for) "
)
FOR_A_USER = "setuid"
"""Stands in the journal for the name of a program that a user started and that logs as root."""
_QUOTING_PROGRAMS = (
    rf"{FOR_A_USER}|sudo|su|runuser|login|pkexec|polkitd|passwd|chsh|chfn|newgrp|unix_chkpwd|(?i:crond?)|crontab|atd|audit\w*"
    r"|systemd-coredump|abrt[\w-]*|apport|setroubleshoot|dbus[\w-]*|fusermount3?|apptainer|[Ss]ingularity|slurmstepd"
)


class UserText(NamedTuple):
    """The places in one log's messages that users can fill. Each pattern marks them with its groups."""

    leading: re.Pattern[str]
    quoted: re.Pattern[str]

    def own_words_start(self, message: str) -> int:
        """0, unless the message begins with a user's text; then where that ends."""
        if len(message) >= CUT_AT:
            return len(message)
        match = self.leading.match(message)
        return match.end() if match else 0

    def finds_outside(self, pattern: re.Pattern[str], message: str) -> bool:
        """Whether the pattern fits somewhere that no user could have filled."""
        start = self.own_words_start(message)
        spans = [match.span(match.lastindex or 0) for match in self.quoted.finditer(message)]
        while start < len(message) and (found := pattern.search(message, start)):
            if not any(first <= found.start() and found.end() <= last for first, last in spans):
                return True
            start = found.start() + 1
        return False

    def may_span_lines(self, message: str) -> bool:
        """Whether it holds a user's text, which may hold line breaks."""
        return bool(self.own_words_start(message) or self.quoted.search(message))


IN_KERNEL_LOG = UserText(
    re.compile(rf".*(?={_AFTER_PATH})|(?=.){NAME}(?<=.)(?={_AFTER_NAME})"),
    re.compile(rf"(?:{_BEFORE_PATH})(?=(.*))|(?:{_BEFORE_NAME})(?=({NAME}))"),
)
IN_JOURNAL = UserText(
    re.compile(r"(?!)"),
    re.compile(
        rf"^(?:{_QUOTING_PROGRAMS}): (.*)|^sshd[\w-]*: .*?(?:user |for |[:=] ?['\"]|identifier )(.*)"
        r"|^(?:automount|rpc\.\w+|sssd\w*|nslcd): .*?(?:key |for |[\"'\[/])(.*)"
        r"|^systemd: ((?:run-|session-|user@|[^ :]+\.(?:mount|scope|slice):).*)"
    ),
)
