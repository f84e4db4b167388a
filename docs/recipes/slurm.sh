#!/bin/bash
# Runs a search on one node or several, and requeues it before the time limit. The search's flags follow the script:
#
#     sbatch --nodes=2 slurm.sh --space almen-a --out "$SCRATCH/almen-a"
#
#SBATCH --ntasks-per-node=1 --gpus-per-node=4 --cpus-per-task=8 --time=04:00:00
#SBATCH --requeue --open-mode=append --signal=B:USR1@180
set -u

cluster=()
if (( SLURM_JOB_NUM_NODES > 1 )); then
    # Ray starts no cluster without a token. srun hands it to the other nodes with the rest of the environment.
    RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
    export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
    head=$SLURMD_NODENAME port=$(( 20000 + SLURM_JOB_ID % 10000 ))
    # Ray would count the node's hardware, and not the job's share of it. Each node looks up its own memory, of
    # which trials get 70% and Ray's object store 20%.
    start_ray() {
        free=$(python -c 'from tune_almen.tuning.planning.hardware import usable_memory; print(usable_memory())') || exit
        exec ray start "$@" --block --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" \
            --memory=$(( free * 7 / 10 )) --object-store-memory=$(( free / 5 ))
    }
    node=(bash -c "$(declare -f start_ray); start_ray \"\$@\"" start_ray)
    step=(srun --overlap --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")

    "${step[@]}" --nodes=1 --ntasks=1 --nodelist="$head" \
        "${node[@]}" --head --port="$port" --include-dashboard=false &
    started=$!
    until (: <> "/dev/tcp/$head/$port") 2> /dev/null; do
        kill -0 "$started" || exit 1
        sleep 1
    done
    others=$(( SLURM_JOB_NUM_NODES - 1 ))
    "${step[@]}" --nodes="$others" --ntasks="$others" --exclude="$head" \
        "${node[@]}" --address="$head:$port" &
    cluster=(--address "$head:$port" --wait-for-nodes 5m)
fi

# SLURM requeues a job that is preempted or loses a node, but not one whose time is up.
requeue() {
    kill -TERM "$!"
    wait "$!" && exit 0  # It had just finished.
    scontrol requeue "$SLURM_JOB_ID"
    exit
}
trap requeue USR1
tune-almen search "$@" ${cluster[@]+"${cluster[@]}"} &
wait "$!"
