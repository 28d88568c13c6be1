"""Tokens for SASL's OAUTHBEARER. aiokafka asks for one at each login, from any thread."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote_plus

import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from boundfor.stream.web.fetching import FetchError, basic, fetch, host_of

log = logging.getLogger(__name__)

_RENEW_AT = 0.5  # of a token's life
_RETRY_S = 2


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


@dataclass(repr=False)
class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """A source of tokens. Its failures are KafkaConnectionErrors, which clients retry."""

    sasl_extensions: Mapping[str, str]

    def extensions(self) -> Mapping[str, str]:
        return self.sasl_extensions


@dataclass(repr=False)
class TokenFile(_Tokens):
    """A file that another program keeps fresh."""

    path: Path

    async def token(self) -> str:
        try:
            return self.path.read_text("utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            raise KafkaConnectionError(f"cannot read the token in {self.path} ({type(error).__name__})") from error


@dataclass(repr=False)
class ClientCredentials(_Tokens):
    """The grant of RFC 6749, section 4.4."""

    url: str
    client_id: str
    secret: str
    scope: str | None
    _token: str = ""
    _renew_at: float = 0
    _expires_at: float = 0

    async def token(self) -> str:
        now = time.time()
        if now >= self._renew_at:
            try:
                grant = await self._ask()
                self._token = grant.access_token
                self._expires_at = now + grant.expires_in
                self._renew_at = now + _RENEW_AT * grant.expires_in
            except (FetchError, msgspec.DecodeError) as error:
                failure = f"cannot get a token from {host_of(self.url)}: {error}"
                if now >= self._expires_at:
                    raise KafkaConnectionError(failure) from error
                log.warning("The old token is used, as we %s", failure)
                self._renew_at = min(time.time() + _RETRY_S, self._expires_at)
        return self._token

    async def _ask(self) -> _Grant:
        form = {"grant_type": "client_credentials"}
        if self.scope:
            form["scope"] = self.scope
        answer = await fetch(self.url, basic(quote_plus(self.client_id), quote_plus(self.secret)), form=form)
        if answer.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED):
            raise FetchError(f"it refused {self.client_id!r}: check --sasl-username, the password and --oauth-scope")
        return msgspec.json.decode(answer.checked(), type=_Grant, strict=False)
