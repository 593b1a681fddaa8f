"""Hooked models. Importing this package imports no torch."""

import warnings

# The hub client's progress bars say this in any notebook that has no widgets. Ours need none.
warnings.filterwarnings("ignore", "IProgress not found")
