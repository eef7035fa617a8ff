#!/bin/bash
# Shows: two steps that run at once and ask for a GPU each do not share one.
#SBATCH --nodes=1 --ntasks=2 --gres=gpu:2
for step in 1 2; do
    srun -n 1 --exact --gres=gpu:1 bash -c 'touch "has-$CUDA_VISIBLE_DEVICES"
        for i in {1..150}; do [ -e has-0 -a -e has-1 ] && exit; sleep 0.2; done; exit 1' &
done
wait -n && wait -n
