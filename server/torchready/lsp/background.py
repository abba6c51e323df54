"""Slow reading, off the thread that answers the editor."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

_T = TypeVar("_T")


def in_background(work: Callable[..., _T], *arguments: object) -> "asyncio.Future[_T]":
    """Run as `asyncio.to_thread` does, except that a hung driver or disk cannot keep the process from ending."""
    future: Future[_T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work(*arguments))
            except Exception as error:
                future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)
