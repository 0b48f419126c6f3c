"""Text from a file: decoded, and made safe for terminals and tags."""

import re

_LINE_BREAKS = re.compile(r"[\t-\r\x85\u2028\u2029]+")
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f"  # control characters, which start terminal escapes
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # marks that reorder text
    r"\ud800-\udfff]"  # undecodable bytes of a file name, which cannot be printed
)
_LONGEST_NAME = 256  # characters
_MOST_BYTES = 4 * _LONGEST_NAME
# What sequencers have written. A name is so short that rarer encodings often fit it by chance.
_ENCODINGS = (
    *("utf-8", "utf-8-sig"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "koi8-r", "mac-roman"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)


def decode_text(data: bytes) -> str:
    """Return a name from a MIDI file, which does not state its encoding, as plain text."""
    data, encoding = data[:_MOST_BYTES].replace(b"\0", b""), None  # old programs pad with zeros
    if not data.isascii():
        import chardet

        encoding = chardet.detect(data, include_encodings=_ENCODINGS)["encoding"]
    return plain_text(data.decode(encoding or "utf-8", "replace"))[:_LONGEST_NAME]


def plain_text(text: str) -> str:
    """Return `text` as one line, without control or bidirectional formatting characters."""
    return _UNSAFE.sub("", _LINE_BREAKS.sub(" ", text)).strip()
