"""One request to a server that the user has named. No message quotes the URL, which may hold a key."""

import base64
from collections.abc import Mapping
from functools import cache
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
from yarl import URL

from boundfor.stream.tls import tls_context

_TIMEOUT = aiohttp.ClientTimeout(total=60, sock_connect=10, sock_read=15)
_MAX_ANSWER_BYTES = 16 << 20
_system_tls = cache(tls_context)


class FetchError(Exception):
    """A request failed. Trying again may help."""


class Answer(NamedTuple):
    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes

    def checked(self) -> bytes:
        """The body. Raises unless the status is 200."""
        if self.status == HTTPStatus.OK:
            return self.body
        is_redirect = HTTPStatus.MULTIPLE_CHOICES <= self.status < HTTPStatus.BAD_REQUEST
        advice = ". Give the address that it leads to" if is_redirect else ""
        raise FetchError(f"it answered {self.status} {self.reason}{advice}")


async def fetch(
    url: str,
    headers: Mapping[str, str],
    *,
    form: Mapping[str, str] | None = None,
    limit: int = _MAX_ANSWER_BYTES,
    follow_redirects: bool = False,
) -> Answer:
    """A GET, or a POST of `form`. A redirect takes the headers along, so follow none if they hold a secret."""
    method = "POST" if form else "GET"
    try:
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT, headers=headers, trust_env=True) as session,
            session.request(method, url, data=form, ssl=_system_tls(), allow_redirects=follow_redirects) as response,
        ):
            body = bytearray()
            async for piece in response.content.iter_any():
                body += piece
                if len(body) > limit:
                    raise FetchError(f"its answer is over the limit of {limit >> 20} MB")
            return Answer(response.status, response.reason or "", response.headers, bytes(body))
    except aiohttp.ClientConnectorError as error:
        raise FetchError(f"cannot connect ({error.__cause__})") from error
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise FetchError(f"the request failed ({type(error).__name__})") from error


def basic(user: str, password: str) -> dict[str, str]:
    """The header for HTTP's basic authentication."""
    login = base64.b64encode(f"{user}:{password}".encode()).decode()
    return {"Authorization": f"Basic {login}"}


def host_of(url: str) -> str:
    """The scheme, host and port: the part of a URL that is safe to log."""
    return str(URL(url).origin())
