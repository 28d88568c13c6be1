"""What every reader stands on: files and archives, cells, blocks of pings, and the state of one command's reading."""

from boundfor.replay.reading.state import DateOrder, PointOrder, Reading

__all__ = ["DateOrder", "PointOrder", "Reading"]
