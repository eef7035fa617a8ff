#!/bin/bash
# Shows: lists of nodes keep their order and their zeros.
#SBATCH --ntasks=1
scontrol show hostnames 'r[1-2]x[08-10],b,a,a'
scontrol show hostlist c3,c1,c2,login,c09,c10
scontrol show hostlistsorted c3,c1,c2,b
