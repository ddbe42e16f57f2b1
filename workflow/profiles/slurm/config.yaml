# snakemake --profile workflow/profiles/slurm --use-conda --config study=paper data_root=DIR
#
# Name your partitions in partitions.yaml. Each job's cores, memory and time come from
# config/resources.yaml. See docs/cluster.md.

executor: slurm
slurm-partition-config: partitions.yaml

# Uncomment this unless your default account is to be charged.
# default-resources:
#   slurm_account: my-account

# At most this many jobs are queued or running, and the login node lends this many cores.
jobs: 100
local-cores: 2

# Training goes on from its checkpoint both when SLURM requeues a pre-empted job, and when
# Snakemake submits a failed one again, which then asks for more time.
slurm-requeue: true
retries: 4
keep-going: true

# A shared file system may be slow to show what another node wrote.
latency-wait: 120

# A prediction is short, so it shares the allocation of its training.
groups:
  train: run
  predict: run
