#!/bin/bash
#SBATCH --job-name=riesz-scaling
#SBATCH --nodes=8
#SBATCH --ntasks-per-node=128
#SBATCH --exclusive
#SBATCH --time=00:45:00
# Strong scaling of one solve, doubling the ranks up to the whole allocation. Fit the lines above to
# your cluster, activate the environment that holds petsc_riesz, and from the checkout run
#     sbatch scripts/scaling.slurm [N [FEWEST_RANKS]]
set -euo pipefail
n=${1:-16384}
cd "$SLURM_SUBMIT_DIR/scripts"

python -c "from petsc_riesz import configure" # compile the kernels once, not on every rank
for ((ranks = ${2:-8}; ranks <= SLURM_NTASKS; ranks *= 2)); do
    echo -n "$ranks ranks: "
    timeout 900 srun --ntasks="$ranks" python -m benchmarks.worker solve "$n" "$n"
done
