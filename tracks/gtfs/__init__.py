"""GTFS-Realtime feeds of vehicle positions.

Protobuf gives a string that is not UTF-8 as bytes, so every string that is used goes through `escape_bad_bytes`.
"""

from boundfor.tracks.gtfs.positions import MAX_FEED_BYTES, Positions

__all__ = ["MAX_FEED_BYTES", "Positions"]
