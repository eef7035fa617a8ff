#!/bin/sh
# look.sh ROOT MARKER: prints, as JSON, what is at ROOT. It changes nothing.
root=$1
holds() { if "$@" >/dev/null 2>&1; then echo true; else echo false; fi; }
quoted() { printf %s "$1" | sed 's/[\\"]/\\&/g'; }

nearest=$root
while [ ! -e "$nearest" ]; do nearest=$(dirname "$nearest"); done
unit=$(systemd-escape --path --suffix=mount "$root") || exit
what=$(sed -n '1{/nodemend\.hpc\.storage/!q}; s/^What=//p' "/etc/systemd/system/$unit" 2>/dev/null)

cat <<JSON
{"unit": "$(quoted "$unit")", "what": "$(quoted "$what")", "type": "$(stat --file-system --format=%T "$nearest")",
 "exists": $(holds test -e "$root"), "empty": $(holds test -z "$(ls -A "$root" 2>/dev/null)"),
 "mounted": $(holds mountpoint -q "$root"), "marked": $(holds test -f "$root/$2"), "writable": $(holds test -w "$root"),
 "on_system_disk": $(holds test "$(findmnt --noheadings --output TARGET --target "$nearest")" = /),
 "kernel_has_btrfs": $(holds sh -c 'grep -qw btrfs /proc/filesystems || modprobe --dry-run btrfs')}
JSON
