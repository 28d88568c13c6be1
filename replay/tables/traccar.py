"""Traccar's CSV export, which does not quote the commas in an address or between alarms."""

import re

FIRST_COLUMNS = ["id", "deviceId", "protocol", "serverTime", "deviceTime", "fixTime", "valid"]
_ALARM = re.compile(r"(?!true|false)[a-zA-Z]+")
_NUMBER_OR_NOTHING = re.compile(r"[\d.E-]*")


def is_header(header: list[str]) -> bool:
    return header[: len(FIRST_COLUMNS)] == FIRST_COLUMNS and "address" in header


def unshifted(row: list[str], header: list[str]) -> list[str]:
    """A row that is too long, with its cells back under their names.

    Each way to share the extra cells between the address and the alarms is tried. A number follows the address.
    """
    address = header.index("address")
    alarm = header.index("alarm") if "alarm" in header else len(row)
    extra = len(row) - len(header)
    for in_address in range(extra + 1):
        in_alarms = extra - in_address
        mended = row[:address] + row[address + in_address :]
        after_address = mended[address + 1] if address + 1 < len(mended) else ""
        if not _NUMBER_OR_NOTHING.fullmatch(after_address):
            continue
        if not in_alarms:
            return mended
        alarms = mended[alarm : alarm + 1 + in_alarms]
        if len(alarms) > 1 and all(map(_ALARM.fullmatch, alarms)):
            return mended[: alarm + 1] + mended[alarm + len(alarms) :]
    return row[:address]  # another attribute has commas, so none of them can be placed
