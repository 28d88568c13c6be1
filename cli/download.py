"""`boundfor download`."""

import hashlib
import sys
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from cyclopts import Parameter
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

from boundfor.replay.download import PORTO_CREDIT, PORTO_SHA256, PORTO_URL, fetch_archive


def download(
    name: Literal["porto"],
    /,
    *,
    to: Annotated[Path | None, Parameter(show_default=False)] = None,
    url: str = PORTO_URL,
    sha256: str | None = None,
) -> None:
    """Fetch a public data set once, and print its path for replay, train and evaluate.

    Parameters
    ----------
    name
        porto: 1.7 million taxi trips, 534 MB, from the UCI Machine Learning Repository.
    to
        The folder to keep it in. By default, your cache folder.
    url
        A mirror of the archive.
    sha256
        The checksum to demand. By default that of the UCI archive, and none of a mirror.
    """
    if url == PORTO_URL:
        file_name = f"{name}.zip"
        sha256 = sha256 or PORTO_SHA256
    else:
        mirror = hashlib.sha256(url.encode()).hexdigest()[:8]
        file_name = f"{name}-{mirror}.zip"
    target = (to or platformdirs.user_cache_path("boundfor")).absolute() / file_name
    console = Console(stderr=True)
    columns = (BarColumn(), DownloadColumn(), TransferSpeedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        fetch_archive(url, sha256, target, _Bar(progress))
    print(PORTO_CREDIT, file=sys.stderr)
    print(target)


class _Bar:
    """A rich bar with the methods of tqdm's that pooch calls."""

    def __init__(self, progress: Progress) -> None:
        self.total = 0
        self._progress = progress
        self._task = progress.add_task("", total=None)

    def update(self, size: int) -> None:
        self._progress.update(self._task, advance=size, total=self.total or None)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.stop_task(self._task)
