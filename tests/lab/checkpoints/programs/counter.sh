#!/bin/bash
# counter.sh GATES: appends 1 to 1000. It waits at 400 for the file GATES/400 and at 650 for GATES/650,
# and between the two renames one file and deletes another.
exec 3>>numbers
echo kept > renamed-later
for ((n = 1; n <= 1000; n++)); do
    echo $n >&3
    if ((n == 400 || n == 650)); then
        echo "at $n"
        until [[ -e $1/$n ]]; do sleep 0.05; done
    elif ((n == 500)); then
        mv renamed-later renamed || exit 1
        rm deleted-later || exit 1
        echo "$n" >> /tmp/private
    fi
done
cat /tmp/private
echo done
