"""Links GeoLife's Beijing files into OUT/earlier and OUT/later: each user's first 80 %, and the rest.

    python -m benchmarks.beijing DATA OUT

A file is of Beijing if all its points are. One that several users share is taken once.
"""

import sys
from pathlib import Path

import numpy as np

SOUTH_WEST, NORTH_EAST = (39.4, 115.4), (41.1, 117.6)


def main(data: Path, out: Path) -> None:
    met: set[int] = set()
    for folder in sorted(data.glob("*/Trajectory")):
        files = []
        for file in sorted(folder.glob("*.plt")):  # named for when they begin
            points = np.loadtxt(file, delimiter=",", skiprows=6, usecols=(0, 1, 4), ndmin=2)
            inside = (points[:, :2] >= SOUTH_WEST).all() and (points[:, :2] <= NORTH_EAST).all()
            if inside and (content := hash(points.tobytes())) not in met:
                met.add(content)
                files.append(file)
        for number, file in enumerate(files):
            link = out / ("earlier" if number < 0.8 * len(files) else "later") / file.relative_to(data)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.resolve())
    print(f"{len(met):,} files")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
