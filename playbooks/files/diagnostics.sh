# Each section is bounded in time and size. Command lines are left out, since users put secrets in them.
section() {
    echo "== $1"
    timeout --signal=KILL 5 sh -c "$2" 2>&1 | cut -c 1-160 | head -n "$3"
}
section host 'uname -a; uptime' 2
section memory 'free -h; grep -H some /proc/pressure/*' 8
section 'local disks' 'df --local --output=target,size,avail,ipcent --human-readable' 20
section 'largest processes' 'ps -eo pid,user,stat,pcpu,rss,etime,comm --sort=-rss' 11
section 'stuck processes' 'ps -eo stat,pid,user,wchan:32,comm | grep "^[DZ]"' 15
section 'failed units' 'systemctl --failed --no-legend --plain' 10
section network 'ip -brief link' 10
section GPUs 'command -v nvidia-smi >/dev/null && nvidia-smi' 40
section 'kernel log' 'dmesg --level=emerg,alert,crit,err,warn --time-format=iso | tail -n 70' 70
section agent 'journalctl --unit=nodemend-agent --lines=30 --no-pager --quiet' 30
