#!/bin/sh
# power.sh 'CGROUP...' NSPAWN_COMMAND...: keep one host running through its reboots.
# nspawn makes its payload's cgroup below its own, so each host's nspawn must start in a cgroup of its own.
cgroups=$1
shift
enter() {
    for cgroup in $cgroups; do
        mkdir -p "$cgroup/$1" && echo 0 > "$cgroup/$1/cgroup.procs" || exit
    done
}
enter power
status=133
while [ $status = 133 ]; do
    (enter machine && exec "$@")
    status=$?
done
