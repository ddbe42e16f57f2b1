"""The functions that `import fundusgraph` offers, and the objects that they return."""

import warnings

# Importing torch_geometric raises it, and no user can act on it.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
