"""GET requests as pip makes them: with its proxies, certificates and credentials, and with retries.

Errors name a host and never an address, because credentials can stand in any part of one.
"""

import netrc
import os
import ssl
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import NamedTuple, TypeVar
from urllib.parse import unquote, urljoin

import truststore
import urllib3
from urllib3 import exceptions
from urllib3.util import Url

from torchready import __version__
from torchready.actions.update.access import NetworkSettings
from torchready.model.errors import UserError

T = TypeVar("T")

MOST_BYTES = 64 << 20
_AT_ONCE = 8
_MOST_REDIRECTS = 10
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30
_CHUNK_BYTES = 1 << 20
_REDIRECTS = range(300, 400)
_CLIENT_ERRORS = range(400, 500)


class Reply(NamedTuple):
    """A server's answer to one request."""

    url: str
    """Where the redirects ended."""
    status: int
    headers: Mapping[str, str]
    body: bytes | None
    """None when it is longer than `MOST_BYTES`."""


class BadReply(Exception):
    """A fault that another try may not meet. The message is a clause."""

    def __init__(self, clause: str, pause: float = 0) -> None:
        super().__init__(clause)
        self.pause = pause


def host_of(url: str, owner: str = "an address") -> str:
    """Return an address's host and port. Raise UserError, naming `owner`, for an address that cannot be asked."""
    return str(_parsed(url, owner).netloc)


@contextmanager
def workers() -> Iterator[Executor]:
    """Give threads for requests. After an error or Ctrl-C, those that have not started are dropped."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


class IndexClient:
    """Fetches pages and files from package indexes, for several threads at once."""

    def __init__(self, settings: NetworkSettings, environ: Mapping[str, str], say: Callable[[str], None]) -> None:
        self._settings = settings
        self._netrc = environ.get("NETRC")
        self._say = say
        self._logins: dict[tuple[object, ...], str] = {}
        self._managers: dict[tuple[Url | None, bool, bool], urllib3.PoolManager] = {}

    def close(self) -> None:
        for manager in self._managers.values():
            manager.clear()

    def get(self, url: str, what: str, read: Callable[[Reply], T], headers: Mapping[str, str]) -> T | None:
        """Return what `read` makes of the reply, or None if the server has no such thing.

        `what` names the thing in messages. `read` may raise BadReply to have the request tried again.
        """
        host = host_of(url, f"the address of {what}")
        retries_left, pause = self._settings.retries, _FIRST_PAUSE
        while True:
            try:
                reply = self._follow_redirects(url, headers)
                return read(reply) if reply else None
            except BadReply as fault:
                if retries_left == 0:
                    raise UserError(f"cannot read {what} from {host}: {fault}") from None
                self._say(f"  {what}: {fault}; trying again")
                time.sleep(min(max(fault.pause, pause), _LONGEST_PAUSE))
            retries_left -= 1
            pause *= 2

    def _follow_redirects(self, url: str, headers: Mapping[str, str]) -> Reply | None:
        """Follow redirects here and not in urllib3, because each host has its own proxy and credentials."""
        for _ in range(_MOST_REDIRECTS):
            reply = self._request(_parsed(url, "a redirect"), headers)
            if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                return _if_found(reply, url)
            try:
                url = urljoin(reply.url, reply.headers["Location"])
            except ValueError:
                raise BadReply("it redirects to a malformed address") from None
        raise BadReply("it redirects without end")

    def _request(self, url: Url, headers: Mapping[str, str]) -> Reply:
        without_login = url._replace(auth=None, fragment=None).url
        standard_headers = urllib3.make_headers(
            user_agent=f"torchready/{__version__}", accept_encoding="gzip", basic_auth=self._login(url)
        )
        sent = urllib3.HTTPHeaderDict(standard_headers)
        sent.update(headers)
        try:
            response = self._manager(url).request(
                "GET", without_login, headers=sent, redirect=False, retries=False, preload_content=False
            )
            return Reply(without_login, response.status, response.headers, _body(response))
        except (exceptions.HTTPError, OSError) as error:
            cause = error.original_error if isinstance(error, exceptions.ProxyError) else error
            if isinstance(cause, exceptions.SSLError) and isinstance(cause.args[0], ssl.SSLCertVerificationError):
                raise UserError(f"the certificate of {url.netloc} is not trusted; name its CA in PIP_CERT") from None
            raise BadReply(_clause(error)) from None

    def _login(self, url: Url) -> str | None:
        """Return a server's credentials. An index's also open the files that it serves, and go to no other server."""
        origin = url.scheme, url.host, url.port
        if url.auth:
            self._logins[origin] = _login_in_url(url.auth)
        elif origin not in self._logins and (login := self._login_in_netrc(url.host or "")):
            self._logins[origin] = login
        return self._logins.get(origin)

    def _login_in_netrc(self, host: str) -> str | None:
        home = os.path.expanduser("~")
        paths = [self._netrc] if self._netrc else [f"{home}/.netrc", f"{home}/_netrc"]
        for path in paths:
            with suppress(OSError, ValueError, netrc.NetrcParseError):
                if entry := netrc.netrc(path).authenticators(host):
                    user, _, password = entry
                    # urllib3 encodes a login as Latin-1, so this gives it the bytes of UTF-8.
                    return f"{user}:{password}".encode().decode("latin-1")
        return None

    def _manager(self, url: Url) -> urllib3.PoolManager:
        proxy = self._proxy(url)
        needs_tls = url.scheme == "https" or (proxy is not None and proxy.scheme == "https")
        is_trusted = not {url.host, url.netloc}.isdisjoint(self._settings.trusted_hosts)
        key = (proxy, needs_tls, is_trusted)
        if key not in self._managers:
            self._managers[key] = self._new_manager(proxy, self._tls(is_trusted) if needs_tls else None)
        return self._managers[key]

    def _new_manager(self, proxy: Url | None, tls: ssl.SSLContext | None) -> urllib3.PoolManager:
        if proxy is None:
            return urllib3.PoolManager(ssl_context=tls, timeout=self._settings.timeout, maxsize=_AT_ONCE)
        login = _login_in_url(proxy.auth) if proxy.auth else None
        return urllib3.ProxyManager(
            proxy._replace(auth=None).url,
            proxy_headers=urllib3.make_headers(proxy_basic_auth=login),
            proxy_ssl_context=tls,
            ssl_context=tls,
            timeout=self._settings.timeout,
            maxsize=_AT_ONCE,
        )

    def _proxy(self, url: Url) -> Url | None:
        """Return the proxy from pip's own setting, else the variables, else the system's on Windows and macOS."""
        proxy = self._settings.proxy
        if not proxy and not urllib.request.proxy_bypass(str(url.netloc)):
            proxies = urllib.request.getproxies()
            proxy = proxies.get(str(url.scheme)) or proxies.get("all")
        if not proxy:
            return None
        return _parsed(proxy if "://" in proxy else f"http://{proxy}", "the proxy's address")

    def _tls(self, is_trusted: bool) -> ssl.SSLContext:
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if is_trusted:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
            urllib3.disable_warnings(exceptions.InsecureRequestWarning)
        cert, client_cert = self._settings.cert, self._settings.client_cert
        try:
            if cert and os.path.isdir(cert):
                context.load_verify_locations(capath=cert)
            elif cert:
                context.load_verify_locations(cafile=cert)
            if client_cert:
                context.load_cert_chain(client_cert)
        except OSError as error:
            paths = " or ".join(filter(None, (cert, client_cert)))
            raise UserError(f"cannot load pip's certificates from {paths}: {error.strerror}") from None
        return context


def _if_found(reply: Reply, url: str) -> Reply | None:
    """Return a reply that has the thing asked for, or None if there is no such thing. Raise for any other."""
    status = reply.status
    if status in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        return reply
    if status == HTTPStatus.UNAUTHORIZED:
        raise UserError(f"{host_of(url)} wants valid credentials; put them in its address or in .netrc")
    if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        raise UserError("the proxy wants valid credentials; put them in its address")
    if status in _CLIENT_ERRORS and status not in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
        # PyTorch's index answers 403 for what it does not have.
        return None
    retry_after = reply.headers.get("Retry-After", "")
    raise BadReply(f"it answered HTTP {status}", pause=float(retry_after) if retry_after.isdecimal() else 0)


def _parsed(url: str, owner: str) -> Url:
    with suppress(ValueError):
        parts = urllib3.util.parse_url(url)
        if parts.scheme in ("http", "https") and parts.host:
            return parts
    raise UserError(f"{owner} is not a well-formed http:// or https:// address")


def _login_in_url(auth: str) -> str:
    """Return "user:password" in Latin-1, as urllib3 encodes it. A token alone is a user's name."""
    login = unquote(auth, "latin-1")
    return login if ":" in login else f"{login}:"


def _body(response: urllib3.BaseHTTPResponse) -> bytes | None:
    """Read a response to its end, or give up with None as soon as it proves longer than `MOST_BYTES`."""
    stated_length = response.headers.get("Content-Length", "")
    is_too_long = stated_length.isdecimal() and float(stated_length) > MOST_BYTES
    body = bytearray()
    while not is_too_long:
        chunk = response.read(_CHUNK_BYTES)
        if not chunk:
            response.release_conn()
            return bytes(body)
        body += chunk
        is_too_long = len(body) > MOST_BYTES
    response.close()
    return None


def _clause(error: Exception) -> str:
    """Describe a network error in our own words, because urllib3's quote the address."""
    clauses: tuple[tuple[type[Exception], str], ...] = (
        (exceptions.ProxyError, "the proxy cannot be reached, or refused the request"),
        (exceptions.NameResolutionError, "its name is not known"),
        (exceptions.NewConnectionError, "it cannot be reached"),
        (exceptions.TimeoutError, "it did not answer in time"),
        (exceptions.SSLError, "no secure connection could be made"),
        (exceptions.DecodeError, "the reply is malformed"),
    )
    return next((clause for kind, clause in clauses if isinstance(error, kind)), "the reply was cut off")
