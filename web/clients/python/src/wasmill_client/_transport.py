"""Sends requests to one grid, and to no other host. Knows nothing of what they mean."""

import json
import os
import re
import ssl
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPException
from typing import Any
from urllib.parse import urlencode

import urllib3
from urllib3.connection import HTTPSConnection
from urllib3.exceptions import ClosedPoolError, HTTPError, LocationParseError, SSLError

from . import _paths, _trust
from ._retry import Patience
from .errors import (
    GarbledError,
    InvalidError,
    RefusedError,
    SettingError,
    UnavailableError,
    UnreachableError,
    UntrustedError,
    WasmillError,
)

_CONNECT_SECONDS = 10
# Longer than the grid takes to give up on a node.
_SILENCE_SECONDS = 150
# Far more than a certificate or a problem document.
_SHORT_BYTES = 1 << 20
_IDLE_CONNECTIONS = 16
_REFUSALS = {kind.reason: kind for kind in RefusedError.__subclasses__()}


class _LocalError(Exception):
    """Carries a body's own failure through urllib3, which would take an `OSError` for the network's."""


def new_key() -> str:
    return uuid.uuid4().hex


class Transport:
    def __init__(self, url: str, token: str, ca: _paths.StrPath | None, retry_for: float) -> None:
        pin, address = _trust.pin_of(token), _parse(url)
        self.url, self._base = address.url.rstrip("/"), (address.path or "").rstrip("/")
        self._headers = {"authorization": f"Bearer {token}", "user-agent": "wasmill-client-python"}
        trust = {}
        if address.scheme == "https":
            trust["ssl_context"] = (
                ssl.create_default_context(cafile=ca) if ca else _trust.context(pin, lambda: self._authority(address))
            )
        self._pool = urllib3.connection_from_url(self.url, maxsize=_IDLE_CONNECTIONS, **trust)
        # A wrong address is told at once. Only a grid that has been reached is waited for.
        self.retry_for, self.home = 0.0, "/"
        self.home = f"/home/{self.call('GET', '/api/v1/me', {}, {})['name']}"
        self.retry_for = retry_for

    def close(self) -> None:
        self._pool.close()

    def patience(self) -> Patience:
        return Patience(self.retry_for)

    def target(self, route: str, names: Mapping[str, object], query: Mapping[str, object]) -> str:
        path = route.format_map({name: _paths.escape(name, value, self.home) for name, value in names.items()})
        given = {name: str(it).lower() if isinstance(it, bool) else it for name, it in query.items() if it is not None}
        return f"{self._base}{path}?{urlencode(given)}".rstrip("?")

    def call(
        self,
        method: str,
        route: str,
        names: Mapping[str, object],
        query: Mapping[str, object],
        body: object = None,
        key: str | None = None,
    ) -> Any:
        """JSON in and out. A change takes effect once, however often it has to be sent."""
        if key is not None and not re.fullmatch(r"[ -~]{1,255}", key):
            raise InvalidError("an idempotency key is 1 to 255 ASCII characters")
        target, content = self.target(route, names, query), None
        headers = {} if method == "GET" else {"idempotency-key": key or new_key()}
        if body is not None:
            content, headers["content-type"] = json.dumps(body, default=os.fspath).encode(), "application/json"
        return self.patience().persist(lambda: self.ask(method, target, headers, content))

    def ask(self, method: str, target: str, headers: Mapping[str, str], body: bytes | Iterable[bytes] | None) -> Any:
        """Sends a request once, and gives the JSON of its answer."""
        with self.open(method, target, headers, body) as response:
            text = response.read()
        try:
            return json.loads(text) if response.status != 204 else None
        except ValueError:
            raise self.garbled("what came is not JSON") from None

    @contextmanager
    def open(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | Iterable[bytes] | None = None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """Sends a request once. The answer is a success, and can be read within the block."""
        try:
            response = self._pool.urlopen(
                method,
                target,
                body if body is None or isinstance(body, bytes) else _guarded(body),
                {**self._headers, **headers},
                retries=False,
                redirect=False,
                preload_content=False,
                # urllib3 holds the sending of a body to the first of its two limits.
                timeout=urllib3.Timeout(connect=_SILENCE_SECONDS if body else _CONNECT_SECONDS, read=_SILENCE_SECONDS),
            )
            with closing(response):
                if not 200 <= response.status < 300:
                    raise self._refusal(response)
                yield response
        except _LocalError as local:
            raise local.args[0] from None
        except ClosedPoolError:
            raise ValueError("the client has been closed") from None
        except HTTPError as error:
            raise self._lost(error) from None

    def garbled(self, cause: str) -> GarbledError:
        return GarbledError(f"{self.url} did not answer as a grid does: {cause}")

    def _lost(self, error: Exception) -> WasmillError:
        if isinstance(error, SSLError) and isinstance(error.args[0], ssl.SSLCertVerificationError):
            return UntrustedError(f"cannot trust {self.url}: {error}")
        return UnreachableError(f"cannot reach the grid at {self.url}: {error.__cause__ or error}")

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> WasmillError:
        header, status = response.headers.get("retry-after", ""), response.status
        asked = int(header) if header.isdecimal() else None
        try:
            problem = json.loads(response.read(_SHORT_BYTES))
            reason = problem["reason"]
            refusal = _REFUSALS.get(reason, RefusedError)(problem["detail"], problem.get("retry_after", asked))
        except (ValueError, KeyError, TypeError):
            # From a proxy that is busy, or whose coordinator is restarting.
            away = f"cannot reach the grid at {self.url}: status {status}"
            if status in (429, 502, 503, 504) and asked is not None:
                return UnavailableError(away, asked)
            return UnreachableError(away) if status in (502, 503, 504) else self.garbled(f"status {status}")
        refusal.reason = reason
        return refusal

    def _authority(self, address: urllib3.util.Url) -> bytes:
        """Nothing secret is sent for it, and it counts only if it is the one that was pinned."""
        host, port = str(address.host).strip("[]"), address.port or 443
        try:
            with closing(HTTPSConnection(host, port, timeout=_CONNECT_SECONDS, cert_reqs=ssl.CERT_NONE)) as stranger:
                stranger.request("GET", f"{self._base}/api/v1/authority", preload_content=False)
                return stranger.getresponse().read(_SHORT_BYTES)
        except (HTTPError, HTTPException, OSError) as error:
            raise self._lost(error) from None


def paged(fetch: Callable[[Any], Mapping[str, Any]]) -> Iterator[Any]:
    """Each page in turn. `fetch` takes the `next` of the one before."""
    yield (page := fetch(None))
    while page.get("next") is not None:
        yield (page := fetch(page["next"]))


def _parse(url: str) -> urllib3.util.Url:
    """What is wrong is not repeated, since it may hold a password."""
    try:
        address = urllib3.util.parse_url(url.strip())
    except LocationParseError:
        address = urllib3.util.Url()
    if address.scheme not in ("http", "https") or not address.host or address.auth or address.query or address.fragment:
        raise SettingError("that is not a grid's address; write it as http://127.0.0.1:7420")
    return address


def _guarded(body: Iterable[bytes]) -> Iterator[bytes]:
    try:
        yield from body
    except Exception as error:
        raise _LocalError(error) from None
