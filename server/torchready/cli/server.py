"""`torchready server`."""

import gc
from argparse import Namespace

_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
_YOUNG_COLLECTIONS_BETWEEN_OLDER = 1_000


def run(_options: Namespace) -> int:
    # Defining the protocol's types leaves 8 MB of garbage, which is cheap to collect only while it is young.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, _YOUNG_COLLECTIONS_BETWEEN_OLDER)
    from torchready.lsp.server import serve

    return serve()
