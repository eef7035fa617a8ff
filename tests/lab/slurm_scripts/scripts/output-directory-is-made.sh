#!/bin/bash
# Shows: the directory of --output need not exist.
#SBATCH --job-name=made
#SBATCH --output=logs/%x/%u-%J-%s-%n-%t-100%%.out
echo here
