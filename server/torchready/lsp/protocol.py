"""The transport: pygls's protocol and its input, adapted to bad messages and to bursts of edits."""

import asyncio
import re
import time
from collections.abc import Callable
from typing import Any, BinaryIO

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidRequest
from pygls.protocol import LanguageServerProtocol

_LENGTH = re.compile(rb"(?i)content-length:[ \t]*([0-9]{1,9})\s*$")
_PART_OF_A_BURST = (types.TEXT_DOCUMENT_DID_CHANGE, types.CANCEL_REQUEST)
_IDLE_SECONDS = 0.001
"""A read that has taken this long is waiting for the client, and not for bytes that have already arrived."""


class ClientInput:
    """The stream from the client, which pygls reads on another thread."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._reading_since: float | None = None

    @property
    def is_idle(self) -> bool:
        """Whether every message that has arrived has been handled."""
        since = self._reading_since
        return since is not None and time.perf_counter() - since >= _IDLE_SECONDS

    def read(self, size: int) -> bytes:
        return self._timed(lambda: self._stream.read(size))

    def readline(self) -> bytes:
        line = self._timed(self._stream.readline)
        # After a wrong length, the next header shares a line with the rest of a body. pygls would never find another.
        length = _LENGTH.search(line)
        return b"Content-Length: %s\r\n" % length[1] if length else line

    def _timed(self, read: Callable[[], bytes]) -> bytes:
        self._reading_since = time.perf_counter()
        try:
            return read()
        finally:
            self._reading_since = None


class ServerProtocol(LanguageServerProtocol):
    """pygls's protocol, made to answer every request, not to grow, and to put work off until a burst has ended."""

    client_input: ClientInput
    _deferred: Callable[[], None] | None = None
    _timer: asyncio.TimerHandle | None = None

    def after_burst(self, work: Callable[[], None]) -> None:
        """Run `work` once the edits that the client has already sent are read, or before any other message."""
        self._deferred = work
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(2 * _IDLE_SECONDS, self._run_if_idle)

    def _run_if_idle(self) -> None:
        self._timer = None
        if self.client_input.is_idle:
            self._run_deferred()
        elif self._deferred:
            self.after_burst(self._deferred)

    def _run_deferred(self) -> None:
        work, self._deferred = self._deferred, None
        if work:
            work()

    def structure_message(self, data: dict[str, Any]) -> Any:
        try:
            return super().structure_message(data)
        except JsonRpcException as error:
            # pygls only logs it, and the client would wait for ever.
            if "method" in data and isinstance(data.get("id"), int | str):
                self._send_response(data["id"], error=error.to_response_error())
            raise

    def handle_message(self, message: Any) -> None:
        if hasattr(message, "method") and message.method not in _PART_OF_A_BURST:
            self._run_deferred()
        if self._shutdown and hasattr(message, "id") and hasattr(message, "method"):
            self._send_response(message.id, error=JsonRpcInvalidRequest("the server has shut down").to_response_error())
        else:
            super().handle_message(message)
        # pygls keeps a future for every notification, which is 2 kB a keystroke.
        for key in [key for key, future in self._request_futures.items() if future.done()]:
            del self._request_futures[key]
