"""`--verbose`, which prints the package's debug log on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from torchready.report.terminal import harmless

_PACKAGE = "torchready"


class _Formatter(logging.Formatter):
    """Writes a record as one line, which may quote a project's files and so is made harmless."""

    def format(self, record: logging.LogRecord) -> str:
        return f"DEBUG {record.name.removeprefix(f'{_PACKAGE}.')}: {harmless(record.getMessage())}"


@contextmanager
def verbose_logging() -> Iterator[None]:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    # The server logs its errors by itself, with their tracebacks.
    handler.addFilter(lambda record: record.levelno == logging.DEBUG)
    logger = logging.getLogger(_PACKAGE)
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
