#!/usr/bin/env bash
# Two nodes of four GPUs. On the login node first: saltrain weights paper
# A job that is requeued or submitted again resumes from its last whole epoch.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail
export HF_HUB_OFFLINE=1

# One image on each of the eight devices is the recipe's batch of 8; batch norm is then shared between them.
srun --kill-on-bad-exit=1 saltrain fit --config paper --data.name salicon --out runs/salicon \
  --trainer.num_nodes 2 --trainer.devices 4 --trainer.strategy ddp \
  --model.batch_size 1 --trainer.sync_batchnorm true
