"""What the pings of a trip have said about it, such as its route."""

from boundfor.tracks.wire import MAX_META_FIELDS

MAX_META_BYTES = 2048


def merged(known: dict[str, str], said: dict[str, str]) -> dict[str, str]:
    """Adds new names while there is room. The first value of each holds. Returns `known` itself if none is added."""
    if said.keys() <= known.keys():
        return known
    meta = dict(known)
    room = MAX_META_BYTES - sum(map(_size, known, known.values()))
    for name, value in said.items():
        size = _size(name, value)
        if name not in meta and len(meta) < MAX_META_FIELDS and size <= room:
            meta[name] = value
            room -= size
    return meta if len(meta) > len(known) else known


def _size(name: str, value: str) -> int:
    return len(f"{name}{value}".encode())
