#!/usr/bin/env bash
# Snakemake runs this once it has built cuda.yaml. torch's wheel loads the system's libstdc++, which
# can be too old for the conda packages imported after it. So Python loads conda's as it starts.
set -euo pipefail

packages=$("$CONDA_PREFIX/bin/python" -c 'import site; print(site.getsitepackages()[0])')
echo 'import ctypes, sys; ctypes.CDLL(sys.prefix + "/lib/libstdc++.so.6")' > "$packages/libstdcxx.pth"
