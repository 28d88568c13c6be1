"""Makes text of names that should be UTF-8 and are not, in such a way that different names stay different.

Each byte that is not UTF-8 becomes U+FFFD and two hexadecimal digits. To read it as Latin-1 would be a guess, and
could give the name of another vehicle.
"""

import re

_MARK = "\N{REPLACEMENT CHARACTER}"
# A bad byte, as Python's "surrogateescape" holds it; or a real mark that would be taken for the start of an escape.
_TO_ESCAPE = re.compile(f"[\udc80-\udcff]|{_MARK}(?=[0-9A-F]{{2}})")


def escape_bad_bytes(name: str | bytes) -> str:
    """The name as valid text. It is given as bytes, or as text that was decoded with "surrogateescape"."""
    text = name.decode(errors="surrogateescape") if isinstance(name, bytes) else name
    return text if text.isascii() else _TO_ESCAPE.sub(_escaped, text)


def as_typed(text: str) -> str:
    """An argument or a file's name with its accents. In an ASCII locale, Python leaves their UTF-8 undecoded."""
    return text.encode(errors="surrogateescape").decode(errors="surrogateescape")


def _escaped(found: re.Match[str]) -> str:
    return "".join(f"{_MARK}{byte:02X}" for byte in found.group().encode(errors="surrogateescape"))
