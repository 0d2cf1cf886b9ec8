"""Models in files that open in every later release.

A model becomes plain data (`plain`, `registry`), which is written to a skops archive (`archive`). On the way
back, what is not ours is checked (`audit`), and data of earlier releases are rewritten (`migrations`).
"""

from skadprog._saving.models import load, save

__all__ = ["load", "save"]
