"""Read before any test of this folder imports torch."""

import os

# With tests side by side, torch's idle threads would spin on the cores that the others need.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
