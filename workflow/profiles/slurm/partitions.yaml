# Rename these two after your cluster's partitions, which `sinfo --summarize` lists.
partitions:
  # For jobs that need no GPU.
  cpu:
    max_gpu: 0
  # For jobs that run a network. None asks for more than one GPU.
  gpu:
    max_gpu: 1
