"""What a line of the kernel log or the journal says about the node.

Rules are anchored at the start of the message, because the middle of one can hold a name that a user chose.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .patterns import Regex

Verdict = Literal["gate", "rate", "probe", "job", "ok"]
"""gate: stop taking jobs. rate: gate if it repeats. probe: let the live checks decide. job: a job's own fault."""

MAX_LINE = 1024


class Finding(NamedTuple):
    """The verdict on a line, and the rule that gave it."""

    verdict: Verdict
    rule: str


@dataclass
class SiteRule:
    """A site's own rule. It is tried before the built-in ones, anywhere in the message."""

    match: Regex
    verdict: Verdict
    name: str = "site"


Table = tuple[tuple[Verdict, str, str], ...]

_DEVICE = r"(?:[\w-]+ [\w:.-]+(?: [\w.@-]+)?: )"
_XID = r"NVRM: Xid \([^)]*\): "
_BLOCK = r"(?:(?:blk_update_request|print_req_error|end_request): )?"
_IMAGE = r"(?:loop|nbd|sr|fd|zram)\d"
_APEI = r"(?:\{\d+\})?\[Hardware Error\]: +"
_AER = rf"{_DEVICE}?(?:AER: )?"

KERNEL: Table = (
    ("job", "crash", r"(?:traps: )?.{1,15}\[\d+\]:? (?:segfault at|trap |general protection|unhandled |vsyscall)"),
    ("job", "crash", r".{1,15}: .{1,15}: potentially unexpected fatal signal|potentially unexpected fatal signal"),
    ("job", "memory-limit", r"Memory cgroup out of memory|oom-kill:constraint=CONSTRAINT_MEMCG|Task in \S+ killed as"),
    ("ok", "oom-detail", r".{1,15} invoked oom-killer"),
    ("rate", "out-of-memory", r"Out of memory(?: \(oom_kill_allocating_task\))?: Kill(?:ed)? process"),
    ("gate", "no-memory", r"Out of memory and no killable processes"),
    # Memory and processors
    ("gate", "memory-error", r"EDAC (?:\w+ )?MC\d+: (?:\d+ )?UE\b"),
    ("rate", "memory-corrected", r"EDAC (?:\w+ )?MC\d+: (?:\d+ )?CE\b"),
    ("gate", "memory-error", r"(?:mce: |MCE: )?Uncorrected hardware memory error|MCE: Killing "),
    ("gate", "memory-error", r"Memory failure: 0x\w+: (?:recovery action|Sending SIGBUS|Killing)"),
    ("gate", "machine-check", rf"(?:mce: )?{_APEI}CPU \d+: Machine Check Exception"),
    ("gate", "machine-check", rf"(?:mce: )?{_APEI}(?:Machine check: (?:Processor|Fatal)|Uncorrected|System Fatal)"),
    ("gate", "hardware-error", rf"{_APEI}event severity: (?:fatal|recoverable)"),
    ("rate", "hardware-corrected", rf"{_APEI}(?:event severity: corrected|Corrected error|Deferred error)"),
    ("rate", "hardware-corrected", rf"(?:mce: )?{_APEI}Machine check events logged"),
    ("rate", "throttling", r"(?:mce: )?CPU\d+: (?:Core|Package) temperature (?:is )?above threshold"),
    ("gate", "overheating", rf"{_DEVICE}?(?:\S+: )?[Cc]ritical temperature reached"),
    # The kernel itself
    ("gate", "lockup", r"(?:(?:NMI )?watchdog: )?(?:CPU\d+: )?(?:BUG: soft lockup|Watchdog detected hard LOCKUP)"),
    ("rate", "rcu-stall", r"(?:rcu: )?INFO: rcu_\w+ (?:self-)?detected (?:expedited )?stall"),
    ("gate", "oops", r"BUG: (?:unable to handle|kernel NULL pointer|Bad page (?:state|map))|kernel BUG at "),
    ("gate", "oops", r"(?:Internal error: )?Oops(?::| -) |general protection fault[:,]|Unable to handle kernel "),
    ("gate", "panic", r"Kernel panic - not syncing"),
    ("probe", "hung-task", r"INFO: task .{1,64}:\d+ (?:blocked|is blocked) "),
    # Disks. An image or an empty drive that fails is no fault of the node, and neither is a refused discard.
    ("ok", "image", rf"{_BLOCK}[\w/ ]+ error, dev {_IMAGE}|Buffer I/O error on dev(?:ice)? {_IMAGE}"),
    ("ok", "image", rf"(?:EXT[234]-fs|XFS|BTRFS|F2FS-fs)[\w ]* \((?:device )?{_IMAGE}"),
    ("ok", "image", rf"(?:Aborting journal on device|JBD2: [\w/ ]+ for) {_IMAGE}"),
    ("ok", "discard", rf"{_BLOCK}[\w/ ]+ error, dev \S+ sector \d+ op \w+:\((?:DISCARD|WRITE_ZEROES|WRITE_SAME)\)"),
    ("gate", "disk-error", rf"{_BLOCK}(?:I/O|critical [a-z ]+|protection|device offline) error, dev "),
    ("rate", "disk-timeout", rf"{_BLOCK}(?:timeout|recoverable transport) error, dev "),
    ("gate", "disk-error", r"Buffer I/O error on dev"),
    ("gate", "disk-error", r"sd [\d:]+ (?:\[\w+\] )?(?:rejecting I/O to (?:offline|dead) device|Device offlined)"),
    (
        "gate",
        "disk-error",
        r"sd [\d:]+ \[\w+\] (?:tag#\d+ )?(?:Sense Key : (?:Medium|Hardware) Error|Add. Sense: Unrec)",
    ),
    ("gate", "disk-error", r"ata[\d.]+: error: \{ [\w ]*UNC"),
    ("rate", "disk-timeout", r"ata[\d.]+: (?:exception Emask|failed command|hard resetting link)"),
    ("gate", "nvme-failed", r"nvme nvme\d+: (?:Removing after probe|Device not ready; abort|Disabling device after)"),
    ("rate", "disk-timeout", r"nvme nvme\d+: (?:I/O .{0,80}timeout|controller is down; will reset)"),
    ("gate", "raid-failed", r"md/raid\d*:\w+: Cannot continue operation"),
    ("probe", "raid-degraded", r"md/raid\d*:\w+: Disk failure on "),
    # File systems
    ("gate", "read-only", r"EXT[234]-fs \([^)]*\): (?:error: r|R)emounting filesystem read-only"),
    ("gate", "read-only", r"BTRFS(?: \w+)? \([^)]*\): forced readonly"),
    ("gate", "filesystem", r"EXT[234]-fs error |Aborting journal on device|JBD2: (?:Error -\d+|I/O error)"),
    ("gate", "filesystem", r"EXT[234]-fs \([^)]*\): (?:I/O error while writing superblock|shut down requested)"),
    ("gate", "filesystem", r"XFS \([^)]*\): (?:Corruption|Metadata (?:corruption|CRC error)|Internal error)"),
    ("gate", "filesystem", r"XFS \([^)]*\): (?:(?i:(?:metadata|log) I/O error)|Unmount and run xfs_repair)"),
    ("gate", "filesystem", r"XFS \([^)]*\): .{0,120}(?:Shutting down filesystem|has been shut down|force_shutdown)"),
    ("gate", "filesystem", r"BTRFS: error \(device |BTRFS critical \(|BTRFS(?: error \([^)]*\))?: Transaction aborted"),
    ("rate", "btrfs-errors", r"BTRFS \w+ \([^)]*\): (?:bdev \S+ errs:|csum failed|checksum |parent transid verify)"),
    # Shared storage and the network
    ("probe", "nfs", r"(?i:nfs|lockd): server \S+ (?:not responding|error)|NFS: (?:\w+: Lock reclaim|state manager)"),
    ("gate", "lustre-bug", r"LustreError: \S+ (?:\S+ )?(?:LBUG|ASSERTION\()"),
    ("probe", "lustre", r"LustreError: |LNetError: |Lustre: .{0,200}(?:Connection to .{0,120} was lost|evicted)"),
    ("probe", "shared-storage", r"CIFS:? VFS: .{0,200}has not responded|libceph: .{0,120}socket (?:closed|error)"),
    ("probe", "shared-storage", r"ceph: mds\d+ (?:hung|rejected session)|beegfs: .{0,200}(?:Connect failed|error)"),
    ("gate", "adapter-failed", rf"{_DEVICE}(?:\S+ \d+\): )?(?:device's health compromised|Fatal error \d+ detected)"),
    ("gate", "adapter-failed", r"mlx4_(?:core|en) [\w:.]+ (?:\w+: )?Internal error detected"),
    (
        "rate",
        "transmit-timeout",
        rf"{_DEVICE}?NETDEV WATCHDOG: |{_DEVICE}(?:Detected (?:Tx|Hardware) Unit Hang|TX tim)",
    ),
    ("probe", "link-down", rf"{_DEVICE}?(?:\w+: )?(?:[\w.@-]+:? )?(?:Port: \d )?(?:NIC )?Link (?:is )?[Dd]own"),
    ("probe", "link-down", r"(?:bonding: )?\w+: (?:\(slave \S+\): )?(?:link status definitely down|now running with)"),
    # PCIe and GPUs
    ("gate", "pcie-error", rf"{_AER}PCIe Bus Error: severity=Uncorrect(?:ed|able) \(Fatal\)"),
    (
        "gate",
        "pcie-error",
        rf"{_AER}(?:Multiple )?Uncorrect(?:ed|able) \(Fatal\) error|{_AER}[Dd]evice recovery failed",
    ),
    ("rate", "pcie-corrected", rf"{_AER}PCIe Bus Error: severity=(?:Correct|Uncorrect\w+ \(Non-Fatal\))"),
    ("rate", "pcie-corrected", rf"{_AER}(?:Multiple )?(?:Correct\w+|Uncorrect\w+ \(Non-Fatal\)) error "),
    ("job", "gpu-application", rf"{_XID}(?:13|31|43|45|68)\b"),
    ("gate", "gpu-failed", rf"{_XID}(?:48|62|64|74|79|95|119|120|140|143)\b"),
    ("probe", "gpu-memory", rf"{_XID}(?:63|94|154)\b"),
    ("rate", "gpu-error", rf"{_XID}\d+"),
    ("gate", "gpu-failed", r"NVRM: .{0,80}(?:fallen off the bus|RmInitAdapter failed)"),
    ("gate", "gpu-failed", r"nvidia-nvswitch\d+: SXid \([^)]*\): \d+, Fatal"),
    (
        "gate",
        "gpu-failed",
        r"amdgpu [\w:.]+ (?:amdgpu: )?(?:GPU reset\(\d+\) failed|\d+ (?:new )?uncorrectable hardware)",
    ),
    ("rate", "gpu-error", r"amdgpu [\w:.]+ (?:amdgpu: )?GPU reset begin"),
)

JOURNAL: Table = (
    ("gate", "disk-failing", r"smartd: Device: .{1,120}(?:FAILED SMART self-check|Failed SMART usage Attribute)"),
    ("probe", "raid-degraded", r"mdadm: (?:mdadm: )?(?:Fail|DegradedArray) event detected"),
    ("gate", "init-frozen", r"systemd: (?:Freezing execution|Caught <\w+>)"),
    ("probe", "service-failed", r"systemd: (?:Failed to (?:start|mount) |\S+: Failed with result)"),
    ("probe", "shared-storage", r"mmfs: .{0,200}(?:unmounted|[Ee]xpel)|automount: .{0,200}failed to mount"),
)

# What dmesg, syslog, the journal and /dev/kmsg put before a message.
_PREFIX = re.compile(
    r"(?:<\d{1,3}>|\d{1,3},\d+,\d+,[^;]{1,60};|\w{3,6} {0,3}:\w{3,6} {0,3}: )?"
    r"(?:(?:\w{3} +\d+ [\d:.]{8,15}|\d{4}-\d\d-\d\dT[\d:.,+Z-]+|\[ *[\d.]+\]) (?:\S+ )?kernel: |kernel: "
    r"|\d{4}-\d\d-\d\dT[\d:.,+Z-]+ )?"
    r"(?:\[ *[\d.]+\](?:\[ *[CT]\d+\])? |\[\w{3} \w{3} +\d+ [\d:]{8} \d{4}\] )?"
)
_NOTHING = Finding("ok", "")


@functools.cache
def _compiled(table: Table) -> re.Pattern[str]:
    """An empty group ends each rule and tells which one fitted. A group around each would be several times slower."""
    return re.compile("|".join(f"(?:{pattern})()" for _, _, pattern in table))


class Classifier:
    """The first rule that fits decides."""

    def __init__(self, table: Table = KERNEL, site: Sequence[SiteRule] = ()) -> None:
        self._match, self._site = _compiled(table).match, site
        self._findings = [Finding(verdict, rule) for verdict, rule, _ in table]

    def __call__(self, message: str) -> Finding:
        message = message[:MAX_LINE]
        for rule in self._site:
            if rule.match.search(message):
                return Finding(rule.verdict, rule.name)
        match = self._match(message)
        return self._findings[match.lastindex - 1] if match and match.lastindex else _NOTHING


def strip_prefix(line: str) -> str:
    """The message alone."""
    return _PREFIX.sub("", line.strip(), 1).lstrip()
