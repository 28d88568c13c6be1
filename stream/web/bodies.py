"""Reads the body of a request, up to a limit on its size both as it is sent and once it is inflated."""

import gzip
import zlib
from io import BytesIO

from aiohttp import web
from aiohttp.http import HttpProcessingError

from boundfor.stream.web.limited import owe_answer

_COMPRESSIONS = ("gzip", "deflate")
_OTHER_COMPRESSIONS = ("br", "zstd")
_ZLIB_METHOD_BITS = 0x0F  # of the first byte of zlib's header


async def read_body(request: web.Request, limit: int) -> bytes:
    """The body as it was sent. Unlike `request.read`, this leaves no copy on a connection that stays open."""
    if (request.content_length or 0) > limit:
        raise _too_large(limit)
    body = bytearray()
    try:
        async for piece in request.content.iter_any():
            body += piece
            if len(body) > limit:
                raise _too_large(limit)
        owe_answer(request)
        return bytes(body)
    except (OSError, HttpProcessingError, web.RequestPayloadError):
        raise web.HTTPBadRequest(text="The body is cut short or malformed.") from None
    finally:
        body.clear()  # the request keeps its error, whose traceback would keep this


def is_compressed(request: web.Request) -> bool:
    return _encoding(request) in _COMPRESSIONS


def inflated(request: web.Request, body: bytes, limit: int) -> bytes:
    """The body without the compression that the request names, if any."""
    encoding = _encoding(request)
    if encoding in _OTHER_COMPRESSIONS:
        raise web.HTTPUnsupportedMediaType(text="Compress the body with gzip or deflate, or not at all.")
    if encoding not in _COMPRESSIONS or not body:
        return body
    try:
        plain = _gunzip(body, limit + 1) if encoding == "gzip" else _inflate(body, limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise web.HTTPBadRequest(text=f"The body is not whole {encoding}.") from None
    if len(plain) > limit:
        raise _too_large(limit)
    return plain


def _encoding(request: web.Request) -> str:
    return request.headers.get("Content-Encoding", "").lower().removeprefix("x-")  # x-gzip is gzip's old name


def _gunzip(body: bytes, most_bytes: int) -> bytes:
    with gzip.GzipFile(fileobj=BytesIO(body)) as stream:
        return stream.read(most_bytes)


def _inflate(body: bytes, most_bytes: int) -> bytes:
    """Undoes HTTP's deflate, which should have zlib's header. Some senders leave that out."""
    has_header = body[0] & _ZLIB_METHOD_BITS == zlib.DEFLATED
    inflater = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    plain = inflater.decompress(body, most_bytes)
    if len(plain) < most_bytes and not inflater.eof:
        raise EOFError
    return plain


def _too_large(limit: int) -> web.HTTPException:
    return web.HTTPRequestEntityTooLarge(limit, text=f"Send at most {limit} bytes at once.")
