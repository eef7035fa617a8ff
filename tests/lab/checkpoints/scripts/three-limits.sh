#!/bin/bash
# Computes for twelve seconds, on a value that is only in memory, and ends with a status of its own.
value=1
for ((step = 1; step <= 120; step++)); do
    value=$(((value * 48271 + step) % 2147483647))
    echo "$step $value" >> steps
    ((step == 2)) && $GATE saved
    ((step == 4)) && $GATE lost
    sleep 0.1
done
echo "result $value"
exit 3
