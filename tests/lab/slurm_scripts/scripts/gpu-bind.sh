#!/bin/bash
# Shows: map_gpu, single and none choose what each task sees.
#SBATCH --nodes=1 --ntasks=2 --gres=gpu:2
for binding in map_gpu:1,0 single:2 none; do
    srun --label --gpu-bind=$binding printenv CUDA_VISIBLE_DEVICES | sort
done
