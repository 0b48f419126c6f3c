"""Text from a file, made safe for terminals and tags."""

import re

_LINE_BREAKS = re.compile(r"[\t-\r\x85\u2028\u2029]+")
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f"  # control characters, which start terminal escapes
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # marks that reorder text
    r"\ud800-\udfff]"  # undecodable bytes of a file name, which cannot be printed
)


def plain_text(text: str) -> str:
    """Return `text` as one line, without control or bidirectional formatting characters."""
    return _UNSAFE.sub("", _LINE_BREAKS.sub(" ", text)).strip()
