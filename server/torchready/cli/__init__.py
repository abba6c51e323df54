"""Arguments and exit codes. A command imports what it needs only when it runs."""

import gc

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000

# Collecting garbage while modules load is a tenth of a check's time. The Python API never imports this package.
gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
