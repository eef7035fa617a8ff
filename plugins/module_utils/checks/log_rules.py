"""What a line of the kernel log or the journal says about the node.

Rules are anchored at the start of the message, because the middle of one can hold a name that a user chose. A message
can also start with a process's name, so a rule that gates asks for more than the 15 characters that such a name has.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .patterns import Regex
from .user_text import IN_JOURNAL, IN_KERNEL_LOG, NAME, UserText

Verdict = Literal["gate", "rate", "probe", "job", "ok"]
"""gate: stop taking jobs. rate: gate if it repeats. probe: let the live checks decide. job: a job's own fault."""

MAX_LINE = 1024


class Finding(NamedTuple):
    """The verdict on a line, and the rule that gave it."""

    verdict: Verdict
    rule: str


@dataclass
class SiteRule:
    """A site's own rule. It is tried before the built-in ones, anywhere in the message but in what a user chose."""

    match: Regex
    verdict: Verdict
    name: str = "site"


Rules = tuple[tuple[Verdict, str, str], ...]


class Table(NamedTuple):
    """The rules of one log, and where its messages hold users' text."""

    rules: Rules
    user_text: UserText


_DEVICE = r"(?:[\w-]+ [\w:.-]+(?: [\w.@-]+)?: )"
_PCI = r"(?:[\w-]+ [0-9a-f]{4,5}:[0-9a-f:.]{7}(?: [\w.@-]+)?: )"
_XID = r"NVRM: Xid \([^)]{4,}\): "
_AMDGPU = r"amdgpu [\w:.]+ (?:amdgpu: )?(?:\[drm\] )?(?:\{\d+\})?(?:socket: \d+, die: \d+,? )?"
_MLX5 = rf"{_PCI}(?:\S+ \d+\): )?"
_BLOCK = r"(?:(?:blk_update_request|print_req_error|end_request): )?"
# Graid's gpd devices are drives that it hides behind its arrays, and that refuse every read.
_IMAGE = r"(?:loop|nbd|sr|fd|zram|ublkb|gpd)\d"
_APEI = r"(?:\{\d+\})?\[Hardware Error\]: +"
_AER = rf"{_PCI}?(?:AER: )?"
_EDAC = r"EDAC (?:\w+ )?MC\d+: "
_WHERE = r"(?=$| (?:memory|.{0,80}(?:\bon \S|[Ee]rror|ECC)))"
_EXT = r"EXT[234]-fs \([^)]*\): "
_MD = r"md/(?:raid\d*|linear):?\w+: "

_KERNEL_RULES: Rules = (
    ("job", "crash", rf"(?:traps: )?{NAME}\[\d+\]:? (?:segfault at|trap |general protection|unhandled |vsyscall)"),
    ("job", "crash", r"(?:.{1,15}: ){0,2}potentially unexpected fatal signal"),
    ("job", "memory-limit", r"Memory cgroup out of memory|oom-kill:constraint=CONSTRAINT_MEMCG|Task in \S+ killed as"),
    ("rate", "out-of-memory", r"Out of memory(?: \(oom_kill_allocating_task\))?: Kill(?:ed)? process"),
    ("gate", "no-memory", r"Out of memory and no killable processes"),
    # Memory and processors
    ("gate", "memory-error", rf"{_EDAC}(?:\d+ UE{_WHERE}|UE (?:row|page|- no info))"),
    ("rate", "memory-corrected", rf"{_EDAC}(?:\d+ CE{_WHERE}|CE (?:row|page|- no info))"),
    ("gate", "memory-error", r"(?:mce: |MCE: )?Uncorrected hardware memory error|MCE: Killing .{1,80} due to hardware"),
    ("gate", "memory-error", r"Memory failure: 0x\w+: (?:recovery action|Sending SIGBUS|Killing)"),
    ("gate", "machine-check", rf"(?:mce: )?{_APEI}CPU \d+: Machine Check Exception"),
    ("gate", "machine-check", rf"(?:mce: )?{_APEI}(?:Machine check: (?:Processor|Fatal)|Uncorrected|System Fatal)"),
    ("gate", "hardware-error", rf"{_APEI}event severity: (?:fatal|recoverable)"),
    ("rate", "hardware-corrected", rf"{_APEI}(?:event severity: corrected|Corrected error|Deferred error)"),
    ("rate", "hardware-corrected", rf"(?:mce: )?{_APEI}Machine check events logged"),
    ("rate", "throttling", r"(?:mce: )?CPU\d+: (?:Core|Package) temperature (?:is )?above threshold"),
    ("gate", "overheating", r"(?:thermal(?:_sys| thermal_zone\d+): (?:\S+: )?)?[Cc]ritical temperature reached"),
    ("gate", "overheating", r"reboot: HARDWARE PROTECTION shutdown"),
    # The kernel itself
    ("gate", "lockup", r"(?:(?:NMI )?watchdog: )?(?:CPU\d+: )?(?:BUG: soft lockup|Watchdog detected hard LOCKUP)"),
    ("rate", "rcu-stall", r"(?:rcu: )?INFO: rcu_\w+ (?:self-)?detected (?:expedited )?stall"),
    ("gate", "oops", r"BUG: (?:unable to handle|kernel NULL pointer|Bad page (?:state|map))"),
    ("gate", "oops", r"kernel BUG at (?:[\w./-]+:\d+!|\w+\+0x\w+)|Internal error: Oops"),
    ("gate", "oops", r"Oops: (?:[^\[\]]{1,120}: )?[0-9a-f]{4} \[#\d+\](?: [A-Z_]+)* ?$|Oops: [\w ]+, sig: \d+ \[#"),
    ("gate", "oops", r"(?:Oops: )?general protection fault[:,]|Unable to handle kernel "),
    ("gate", "panic", r"Kernel panic - not syncing"),
    ("probe", "hung-task", r"INFO: task .{1,64}:\d+ (?:blocked|is blocked) "),
    # Disks. An image or an empty drive that fails is no fault of the node, and neither is a refused discard.
    ("ok", "image", rf"{_BLOCK}[\w/ ]+ error, dev {_IMAGE}|Buffer I/O error on dev(?:ice)? {_IMAGE}"),
    ("ok", "image", rf"(?:EXT[234]-fs|XFS|BTRFS|F2FS-fs):?[\w ]* \((?:device )?{_IMAGE}"),
    ("ok", "image", rf"(?:Aborting journal on device|JBD2: [\w/ -]+ for) {_IMAGE}"),
    ("ok", "discard", rf"{_BLOCK}[\w/ ]+ error, dev \S+ sector \d+ op \w+:\((?:DISCARD|WRITE_ZEROES|WRITE_SAME)\)"),
    (
        "gate",
        "disk-error",
        rf"{_BLOCK}(?:I/O|critical [a-z ]+|protection|device offline) error, dev [\w/-]+(?:$|, sec)",
    ),
    ("rate", "disk-timeout", rf"{_BLOCK}(?:timeout|recoverable transport) error, dev (?:\S+ sector \d+)?"),
    ("gate", "disk-error", r"Buffer I/O error on dev"),
    ("gate", "disk-error", r"sd [\d:]+ (?:\[\w+\] )?(?:rejecting I/O to (?:offline|dead) device|Device offlined)"),
    ("gate", "disk-error", r"sd [\d:]+ \[\w+\] (?:tag#\d+ )?Sense Key : (?:Medium|Hardware) Error"),
    ("gate", "disk-error", r"sd [\d:]+ \[\w+\] (?:tag#\d+ )?Add. Sense: Unrec|ata[\d.]+: error: \{ [\w ]*UNC"),
    ("rate", "disk-timeout", r"ata[\d.]+: (?:exception Emask|failed command|hard resetting link)"),
    ("gate", "nvme-failed", r"nvme nvme\d+: (?:Removing after probe|Device not ready; abort|Disabling device after)"),
    ("gate", "nvme-failed", r"block nvme\w+: no available path - failing I/O"),
    ("rate", "disk-timeout", r"nvme nvme\d+: (?:I/O .{0,80}timeout|controller is down; will reset)"),
    ("gate", "raid-failed", rf"{_MD}(?:Cannot continue operation|not enough operational|cannot start dirty degraded)"),
    ("gate", "raid-failed", rf"{_MD}(?:Disk failure on \S+ detected, failing array|\S+ unrecoverable I/O read error)"),
    ("gate", "raid-failed", rf"{_MD}read error (?:not correctable|NOT corrected)"),
    ("probe", "raid-degraded", rf"{_MD}(?:Disk failure on |Too many read errors)"),
    # File systems
    ("gate", "read-only", rf"{_EXT}(?:error: r|R)emounting filesystem read-only"),
    ("gate", "read-only", r"BTRFS(?: \w+)? \([^)]*\): forced readonly"),
    ("gate", "filesystem", r"EXT[234]-fs error \(device |Aborting journal on device"),
    ("gate", "filesystem", r"JBD2: (?:Error -\d+ detected when|I/O error when) updating"),
    ("gate", "filesystem", rf"{_EXT}(?:I/O error while writing superblock|shut down requested)"),
    ("gate", "filesystem", r"XFS \([^)]*\): (?:Corruption|Metadata (?:corruption|CRC error)|Internal error)"),
    ("gate", "filesystem", r"XFS \([^)]*\): (?:(?i:(?:metadata|log) I/O error)|Unmount and run xfs_repair)"),
    ("gate", "filesystem", r"XFS \([^)]*\): .{0,120}(?:Shutting down filesystem|has been shut down|do_force_shutdown)"),
    ("gate", "filesystem", r"BTRFS: error \(device |BTRFS critical \(device "),
    ("gate", "filesystem", r"BTRFS(?: error \([^)]*\))?: Transaction aborted"),
    ("rate", "btrfs-errors", r"BTRFS \w+ \([^)]*\): (?:bdev \S+ errs:|csum failed|checksum |parent transid verify)"),
    ("gate", "zfs-panic", r"PANIC at [\w.-]+:\d+:[\w.]+\(\)$|PANIC: (?:\S+: )?blkptr at \w+ (?:has|DVA)"),
    ("gate", "zfs-panic", r"PANIC: zfs: (?:rt=.{1,120} )?(?:adding|removing|allocating|freeing|accessing|attempting) "),
    ("gate", "zfs-panic", r"(?:VERIFY|ASSERT)\w*\(.{1,400}\) failed(?:$| \(.* [=!<>]=? )"),
    ("gate", "zfs-suspended", r"WARNING: (?:Pool '[^']+' has encountered an uncorrectable I/O|MMP writes to pool ')"),
    ("rate", "zfs-errors", r"zio pool=\S+ vdev=\S+ error=(?:5|6|52|61|121) "),
    # Shared storage and the network
    ("probe", "nfs", r"(?i:nfs|lockd): server \S+ (?:not responding|error)|NFS: (?:\w+: Lock reclaim|state manager)"),
    ("gate", "lustre-bug", r"LustreError: [\d:]+\(\S+\) (?:LBUG$|ASSERTION\(.+\) failed)"),
    ("probe", "lustre", r"LustreError: |LNetError: |Lustre: .{0,200}(?:Connection to .{0,120} was lost|evicted)"),
    ("probe", "shared-storage", r"CIFS:? VFS: .{0,200}has not responded|libceph: .{0,120}socket (?:closed|error)"),
    ("probe", "shared-storage", r"ceph: mds\d+ (?:hung|rejected session)|beegfs: .{0,200}(?:Connect failed|error)"),
    ("gate", "adapter-failed", rf"{_MLX5}(?:device's health compromised|Fatal error \d+ detected)"),
    ("gate", "adapter-failed", rf"{_MLX5}health recovery (?:failed|flow aborted)"),
    ("gate", "adapter-failed", rf"{_MLX5}Health issue observed, [^,]+, severity\([0-2]\)"),
    ("rate", "adapter-error", rf"{_MLX5}(?:Health issue observed, [^,]+, severity\(3\)|High temperature on sensors)"),
    ("rate", "adapter-error", rf"{_MLX5}(?:synd 0x\w+: |\w+\(0x\w+\) (?:timeout\. Will cause a leak|No done comp))"),
    ("gate", "adapter-failed", r"mlx4_(?:core|en) [\w:.]+ (?:\w+: )?Internal error detected"),
    ("rate", "transmit-timeout", rf"{_DEVICE}?NETDEV WATCHDOG: .{{1,80}} timed out"),
    ("rate", "transmit-timeout", rf"{_PCI}(?:Detected (?:Tx|Hardware) Unit Hang|TX tim.*)"),
    ("probe", "link-down", rf"{_DEVICE}?(?:\w+: )?(?:[\w.@-]+:? )?(?:Port: \d )?(?:NIC )?Link (?:is )?[Dd]own"),
    ("probe", "link-down", r"(?:bonding: )?\w+: (?:\(slave \S+\): )?(?:link status definitely down|now running with)"),
    ("probe", "link-down", rf"{_PCI}?(?:\S+ \d+\): )?Port module event\S*: module \d+, Cable (?:error|unplugged)"),
    # PCIe
    ("gate", "pcie-error", rf"{_AER}PCIe Bus Error: severity=Uncorrect(?:ed|able) \(Fatal\)"),
    ("gate", "pcie-error", rf"{_AER}(?:(?:Multiple )?Uncorrect(?:ed|able) \(Fatal\) error|[Dd]evice recovery failed)"),
    ("rate", "pcie-corrected", rf"{_AER}PCIe Bus Error: severity=(?:Correct|Uncorrect\w+ \(Non-Fatal\))"),
    (
        "rate",
        "pcie-corrected",
        rf"{_AER}(?:Multiple )?(?:Correct\w+|Uncorrect\w+ \(Non-Fatal\)) error (?:message )?rec",
    ),
    # GPUs. An Xid gates if NVIDIA's catalogue asks for a reset, a reboot or hands, and no job is known to cause it.
    ("job", "gpu-application", rf"{_XID}(?:11|13|25|31|32|43|45|68|69)\b"),
    ("gate", "gpu-failed", rf"{_XID}(?:46|48|54|62|64|74|79|95|110|119|120|136|140|143|151|155|156|158)\b"),
    (
        "gate",
        "gpu-failed",
        rf"{_XID}(?:167|169|171|172)\b|{_XID}(?:14[4-9]|150), .{{0,120}}\w +Fatal +XC\d +i\d +Link ",
    ),
    ("probe", "gpu-memory", rf"{_XID}(?:63|94|154|160)\b"),
    ("ok", "gpu-notice", rf"{_XID}(?:106|107|162|163)\b"),
    ("rate", "gpu-error", rf"{_XID}\d+"),
    ("gate", "gpu-failed", r"NVRM: .{0,160}(?:fallen off the bus|RmInitAdapter failed|rm_init_adapter failed)"),
    ("gate", "gpu-failed", r"nvidia-nvswitch\d+: SXid \([^)]*\): \d+, Fatal"),
    ("gate", "gpu-failed", rf"{_AMDGPU}(?:[1-9]\d* (?:new )?uncorrectable hardware|uncorrectable hardware error\()"),
    ("gate", "gpu-failed", rf"{_AMDGPU}(?:Fatal error during GPU init|device lost from bus|Uncorrectable error detec)"),
    ("gate", "gpu-failed", rf"{_AMDGPU}(?:GPU reset\(\d+\) failed|GPU Recovery Failed|ASIC reset failed with error)"),
    ("gate", "gpu-failed", rf"{_AMDGPU}(?:Saved bad pages \d+ reaches threshold|RAS records:\d+ exceed threshold)"),
    ("gate", "gpu-failed", r"\[drm:\S+ \[amdgpu\]\] \*ERROR\* (?:GPU Recovery Failed|PCIe error recovery failed)"),
    ("gate", "overheating", rf"{_AMDGPU}ERROR: GPU (?:over temperature range|HW Critical Temperature Fault)"),
    ("rate", "gpu-error", rf"{_AMDGPU}(?:GPU reset begin|[1-9]\d* (?:new )?(?:correctable|deferred) hardware errors)"),
    ("rate", "gpu-error", rf"{_AMDGPU}(?:RAS poison consumption|poison is consumed by client)"),
)

_DISK = r"smartd: Device: [^,]{1,160}, "
_JOURNAL_RULES: Rules = (
    # Bit 1 of an NVMe drive's warning is its temperature, and so are ATA's attributes 190 and 194.
    ("rate", "disk-hot", rf"{_DISK}(?:Critical Warning \(0x02\)|Temperature \d+ Celsius reached critical limit)"),
    ("rate", "disk-hot", rf"{_DISK}(?:Failed SMART usage Attribute: 19[04] |SMART Failure: (?i:warning.*temperature))"),
    ("gate", "disk-failing", rf"{_DISK}(?:FAILED SMART self-check|Failed SMART usage Attribute|SMART Failure: )"),
    ("gate", "disk-failing", rf"{_DISK}Critical Warning \(0x"),
    (
        "rate",
        "disk-worn",
        rf"{_DISK}(?:\d+ (?:Currently unreadable|Offline uncorrectable)|(?:new )?Self-Test Log error)",
    ),
    ("probe", "raid-degraded", r"mdadm: (?:mdadm: )?(?:Fail|DegradedArray) event detected"),
    ("gate", "init-frozen", r"systemd: (?:Freezing execution|Caught <\w+>)"),
    ("probe", "service-failed", r"systemd: (?:Failed to (?:start|mount) |\S+: Failed with result)"),
    ("probe", "shared-storage", r"mmfs: .{0,200}(?:unmounted|[Ee]xpel)|automount: .{0,200}failed to mount"),
)

KERNEL, JOURNAL = Table(_KERNEL_RULES, IN_KERNEL_LOG), Table(_JOURNAL_RULES, IN_JOURNAL)

PARTS = {
    "storage": "disk-error disk-timeout disk-failing nvme-failed raid-failed read-only filesystem btrfs-errors "
    "zfs-panic zfs-suspended zfs-errors disk-worn disk-hot",
    "memory": "memory-error memory-corrected machine-check hardware-error hardware-corrected",
    "kernel": "oops lockup panic rcu-stall lustre-bug no-memory out-of-memory",
    "gpu": "gpu-failed gpu-error",
    "network": "adapter-failed adapter-error transmit-timeout",
    "bus": "pcie-error pcie-corrected",
    "cooling": "overheating throttling",
}
"""The rules that one broken part sets off together."""

# What dmesg, syslog, the journal and /dev/kmsg put before a message, in each of their formats of time.
_PREFIX = re.compile(
    r"(?:<\d{1,3}>|\d{1,3},\d+,\d+,[^;]{1,60};|\w{3,6} {0,3}:\w{3,6} {0,3}: )?"
    r"(?:(?:\w{3} +\d+ [\d:.]{8,15}|\d{4}-\d\d-\d\dT[\d:.,+Z-]+|\w{3} \d{4}-\d\d-\d\d [\d:]{8} \S+|\d{9,11}\.\d+"
    r"|\[ *[\d.]+(?: < *[\d.]+ ?\*?>)?\]) (?:\S+ )?kernel: |kernel: |\d{4}-\d\d-\d\dT[\d:.,+Z-]+ )?"
    r"(?:\[ *(?P<uptime>\d{1,12}\.\d{1,9})\](?:\[ *[CT]\d+\])? |\[[\w .:+<]{0,50}\d[.:]\d[\w .:<>]{0,50}\] )?"
)
_NOTHING = Finding("ok", "")
_GATING = ("gate", "rate")
_NUMBERED = ("throttling", "pcie-corrected", "disk-timeout", "transmit-timeout")
"""One event of these is logged for each CPU, device, command or queue that it touched."""
_DETAIL = re.compile(r"ata[\d.]+: failed command")


@functools.cache
def _compiled(rules: Rules) -> re.Pattern[str]:
    """An empty group ends each rule and tells which one fitted. A group around each would be several times slower."""
    return re.compile("|".join(f"(?:{pattern})()" for _, _, pattern in rules))


class Classifier:
    """The first rule that fits decides. None gates on text that a user chose."""

    def __init__(self, table: Table = KERNEL, site: Sequence[SiteRule] = ()) -> None:
        self._match, self._site, self._user_text = _compiled(table.rules).match, site, table.user_text
        self._findings = [Finding(verdict, rule) for verdict, rule, _ in table.rules]

    def __call__(self, message: str) -> Finding:
        message = message[:MAX_LINE]
        for rule in self._site:
            if rule.match.search(message) and (
                rule.verdict not in _GATING or self._user_text.finds_outside(rule.match, message)
            ):
                return Finding(rule.verdict, rule.name)
        match = self._match(message)
        finding = self._findings[match.lastindex - 1] if match and match.lastindex else _NOTHING
        return _NOTHING if finding.verdict in _GATING and self._user_text.own_words_start(message) else finding

    def role(self, message: str, rule: str) -> str | None:
        """What a line is to its event, which has one line in each role. None for a detail that may come often."""
        if _DETAIL.match(message):
            return None
        words = match[0] if (match := self._match(message[:MAX_LINE])) else ""
        return words if rule in _NUMBERED else re.sub(r"\d+", "", words)


def part_of(rule: str) -> str:
    """The part of a node that a rule is about. A site's rule is a part of its own."""
    return next((part for part, rules in PARTS.items() if rule in rules.split()), rule)


def split_prefix(line: str) -> tuple[float | None, str]:
    """The kernel's uptime when it logged the line, if the line says, and the message alone."""
    prefix = _PREFIX.match(line := line.strip())
    assert prefix
    return float(prefix["uptime"]) if prefix["uptime"] else None, line[prefix.end() :].lstrip()


def strip_prefix(line: str) -> str:
    """The message alone."""
    return split_prefix(line)[1]
