"""Secrets come from files and variables, as a command line can be read by every user of the machine."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from boundfor.messages.errors import BoundforError

if TYPE_CHECKING:
    from yarl import URL


def secret_of(file: Path | None, variable: str) -> str | None:
    """The secret in the file, if one is given, or else in the environment variable."""
    if file is None:
        return os.environ.get(variable) or None
    try:
        return file.read_text("utf-8-sig").rstrip("\r\n")
    except UnicodeError:
        raise BoundforError(f"{file} is not UTF-8 text: save it again") from None


def token_of(file: Path | None, variable: str) -> str | None:
    """The token in the file or the variable. A file that is missing is made, with a new token."""
    if file and not file.exists():
        file.touch(mode=0o600)
        file.write_text(secrets.token_urlsafe(24) + "\n")
    token = secret_of(file, variable)
    return None if token is None else token.strip()


def url_of(text: str, what: str, schemes: tuple[str, ...] = ("https", "http")) -> "URL":
    """Parses a URL, which messages call `what`. They do not quote it, as it may hold a key."""
    from yarl import URL  # takes a while to load, and most commands are given no URL

    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in schemes and url.host:
            return url
    beginnings = " or ".join(f"{scheme}://HOST" for scheme in schemes)
    raise BoundforError(f"{what} must be a URL that begins {beginnings}")


def login_of(url: "URL", file: Path | None, variable: str) -> tuple[str, str] | None:
    """The user in the URL, and their password."""
    password = url.password or secret_of(file, variable)
    if password and not url.user:
        raise BoundforError(f"a password needs a user: give the URL as {url.scheme}://USER@{url.host}")
    return (url.user, password or "") if url.user else None
