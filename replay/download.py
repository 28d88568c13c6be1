"""Fetches the public Porto taxi data set."""

import zipfile
from pathlib import Path
from typing import Any

import pooch
from requests import RequestException

from boundfor.messages.errors import BoundforError

PORTO_URL = (
    "https://archive.ics.uci.edu/static/public/339/taxi+service+trajectory+prediction+challenge+ecml+pkdd+2015.zip"
)
PORTO_SHA256 = "a33e2a5e145607ae2bad0db5d21b7548c88b7e0f9db1ce15839f24c4c61f8c76"
PORTO_CREDIT = "Taxi Service Trajectory, ECML/PKDD 2015 (UCI data set 339, doi:10.24432/C55W25), CC BY 4.0"
TIMEOUT_S = 30


def fetch_archive(url: str, sha256: str | None, target: Path, progress: Any = False) -> Path:
    """Downloads a zip archive, unless `target` is there. It takes that name only once it is whole and checked."""
    http = pooch.HTTPDownloader(progressbar=progress, chunk_size=1 << 20, timeout=TIMEOUT_S)

    def download(url: str, partial: str, _: object) -> None:
        http(url, partial, None)
        if not zipfile.is_zipfile(partial):
            raise BoundforError(f"{url} did not give a whole zip archive: try again, or another --url")

    known_hash = f"sha256:{sha256}" if sha256 else None
    pooch.get_logger().disabled = True
    try:
        pooch.retrieve(url, known_hash, target.name, target.parent, downloader=download)
    except RequestException as error:
        answer = error.response
        cause = type(error).__name__ if answer is None else f"{answer.status_code} {answer.reason}"
        raise BoundforError(f"cannot download {url} ({cause}): try again, or name a mirror with --url") from error
    except ValueError as error:
        raise BoundforError(
            f"{url} does not have the SHA-256 {sha256}: try again, or if it is meant to differ, give --sha256"
        ) from error
    return target
