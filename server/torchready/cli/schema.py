"""`torchready schema`."""

import json
from argparse import Namespace

from torchready.report.json_schema import published_schema


def run(options: Namespace) -> int:
    print(json.dumps(published_schema(options.kind), indent=1))
    return 0
