#!/bin/bash
# Shows: odd arguments, variables of several lines and exported functions reach the tasks.
#SBATCH --nodes=2 --ntasks-per-node=1
show() { printf '[%s]' "$@" "$LINES_OF_TEXT"; echo; }
export -f show
export LINES_OF_TEXT=$'one\n two "$HOME"'
srun --output=task-%t bash -c 'show "$@"' - '' 'a b' '*' '$HOME' -n 2 $'x\ny' grün "it's"
