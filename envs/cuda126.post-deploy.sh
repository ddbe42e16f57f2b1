#!/usr/bin/env bash
# Snakemake runs this once it has built cuda126.yaml. cuda.post-deploy.sh says why.
set -euo pipefail

packages=$("$CONDA_PREFIX/bin/python" -c 'import site; print(site.getsitepackages()[0])')
echo 'import ctypes, sys; ctypes.CDLL(sys.prefix + "/lib/libstdc++.so.6")' > "$packages/libstdcxx.pth"
