#!/bin/bash
# Shows: --input is the script's standard input.
#SBATCH --input=/etc/debian_version
cmp - /etc/debian_version && echo same
