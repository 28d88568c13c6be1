"""The file that `boundfor memory export` writes, in format 1.

`MAGIC`     every format begins with this
`_HEADER`   and then with its number
body        `Export` in MessagePack. Each type is an array of its fields, in order, but a `Cursor` is a map
checksum    the SHA-256 digest of the body
"""

import hashlib
import struct

from msgspec import DecodeError, Struct, msgpack

from boundfor.engine.stored.head import Cursor
from boundfor.engine.stored.imports_1 import Item
from boundfor.messages.errors import BoundforError

FORMAT = 1
MAGIC = b"boundfor memory\n"
_HEADER = struct.Struct("<HQ")  # format; bytes of the body
_BODY_AT = len(MAGIC) + _HEADER.size
_CHECKSUM_BYTES = 32


class Export(Struct, frozen=True, array_like=True):
    app_id: str
    made_ms: int
    cursors: list[Cursor]  # of the app's input: no vehicle that was erased before these is in the items
    items: list[Item]


def encode_export(export: Export) -> list[bytes]:
    """The parts of the file, in order."""
    body = msgpack.encode(export)
    return [MAGIC, _HEADER.pack(FORMAT, len(body)), body, hashlib.sha256(body).digest()]


def decode_export(content: bytes) -> Export:
    """Raises for a file that is cut short, damaged or of a later format."""
    if len(content) < _BODY_AT:
        raise BoundforError(f"the export is cut short, after {len(content)} bytes")
    stored_format, body_size = _HEADER.unpack_from(content, len(MAGIC))
    if stored_format > FORMAT:
        raise BoundforError(f"the export has format {stored_format}, from a later boundfor: upgrade this one")
    checksum_at = _BODY_AT + body_size
    whole_size = checksum_at + _CHECKSUM_BYTES
    if len(content) < whole_size:
        raise BoundforError(f"the export is cut short: it has {len(content):,} of its {whole_size:,} bytes")
    body = memoryview(content)[_BODY_AT:checksum_at]
    if stored_format != FORMAT or hashlib.sha256(body).digest() != content[checksum_at:]:
        raise BoundforError("the export is damaged: it does not match its checksum")
    try:
        return msgpack.decode(body, type=Export)
    except DecodeError as error:
        raise BoundforError(f"the export is damaged: {error}") from None
