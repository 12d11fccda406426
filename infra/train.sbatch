#!/bin/bash
# In a workspace on a shared disk, with the environment activated: sbatch train.sbatch STUDY
# The study's `nodes` and `devices` must match the first two lines below.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --job-name=fusion
set -euo pipefail

# The flow runs once, on this node. Only its training stage is started on all of them.
FUSION_LAUNCHER="srun --kill-on-bad-exit" fusion run "$@"
