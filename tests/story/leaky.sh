#!/bin/sh
# A careless job: it leaves a detached daemon with no trace of the job in its environment, and files.
setsid env -i sh -c 'echo "daemon $$"; exec sleep 600 > /dev/null 2>&1' < /dev/null > "$TMPDIR/said" &
head -c 1000000 /dev/zero > "$TMPDIR/junk"
until [ -s "$TMPDIR/said" ]; do sleep 0.1; done
cat "$TMPDIR/said"
echo "files $TMPDIR"
until [ -e "$1" ]; do sleep 0.1; done
