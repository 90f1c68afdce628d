"""Decides whose certificates count for a grid, before its token is sent anywhere."""

import base64
import re
import ssl
from collections.abc import Callable

from blake3 import blake3

from .errors import SettingError

_PIN_BYTES = 16


def pin_of(token: str) -> bytes:
    """The end of a token: the start of the hash of its grid's authority."""
    if not re.fullmatch(r"wm1_[A-Za-z0-9_-]{64}", token):
        raise SettingError("that is not a whole API token; `wasmill admin token create` makes one")
    return base64.urlsafe_b64decode(token[4:])[-_PIN_BYTES:]


def context(pin: bytes, fetch_authority: Callable[[], bytes]) -> ssl.SSLContext:
    """Trusts the system's authorities, and the one that the grid shows if that is the one which the token pins."""
    trusted = ssl.create_default_context()
    try:
        own = ssl.PEM_cert_to_DER_cert(fetch_authority().decode())
    except ValueError:
        return trusted
    if blake3(own).digest(_PIN_BYTES) == pin:
        trusted.load_verify_locations(cadata=own)
    return trusted
