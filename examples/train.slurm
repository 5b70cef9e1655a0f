#!/bin/bash
# Eight ranks on two machines, a GPU each: sbatch examples/train.slurm
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
# Two minutes before the limit, SIGTERM makes the run save and stop. Submit it again to go on.
#SBATCH --signal=TERM@120
#SBATCH --requeue

. .venv/bin/activate
srun --mpi=pmi2 --kill-on-bad-exit \
    python train.py resnet --data photos --batch-size 512 --epochs 90 --out runs/big --resume
