#!/bin/bash
# Adds to logs, rotates, moves and deletes files, both in its own directory and outside it.
set -e
exec 3>> "$OUTSIDE/runs.log"
for stage in saved lost ended; do
    echo "$stage" | tee -a own.log "$OUTSIDE/stages" >&3
    mkdir -p "$OUTSIDE/current" ~/.cache/stages
    seq 1000 | sed "s/^/$stage /" | tee "$OUTSIDE/current/data" > ~/.cache/stages/"${OUTSIDE##*/}"
    mv "$OUTSIDE/current" "$OUTSIDE/$stage"
    ln -sfn "$stage" "$OUTSIDE/latest"
    mv "input-$stage" "$OUTSIDE/$stage/"
    [[ $stage == ended ]] || $GATE $stage
done
rm -r "$OUTSIDE/lost"
cat own.log
