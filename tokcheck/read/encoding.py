"""Tell a file's text encoding from its first bytes."""

import codecs
import re

from msgspec import Struct

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_OTHER_CODE_PAGES = ["gb18030", "big5", "cp932", "euc_jp", "cp949", "cp1251", "cp1253", "cp1255", "cp1256"]
_HIGH_BYTES = re.compile(rb"[\x80-\xff]+")
# Bytes that Windows-1252 leaves undefined, or that spell letters too rare to be believed.
_NOT_WESTERN = re.compile(rb"[\x81\x8d\x8f\x90\x9d\xfe\xff]")
# Letters in Windows-1250, which Windows-1252 would read as symbols inside a word.
_CENTRAL_EUROPEAN = re.compile(rb"[a-z\xe0-\xfc][\xb3\xb9\xbe\xbf\x9f][a-z\xe0-\xfc]")
_ENOUGH_TO_GUESS = 24
_SAMPLE_BYTES = 1 << 16


class Encoding(Struct, frozen=True):
    codec: str
    mark_length: int = 0
    # A code page can only be guessed at; a Unicode encoding shows itself.
    certain: bool = True
    # Some text as the guess reads it, so that a person can judge it.
    sample: str = ""


def detect_encoding(head: bytes) -> Encoding:
    for mark, codec in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return Encoding(codec, len(mark))
    if re.match(rb"(?:[^\x00]\x00){3}", head):
        return Encoding("utf-16-le")
    if re.match(rb"(?:\x00[^\x00]){3}", head):
        return Encoding("utf-16-be")
    if head.isascii():
        return Encoding("utf-8")
    code_page = _legacy_code_page(head)
    if code_page is None:
        return Encoding("utf-8")
    first = next(_HIGH_BYTES.finditer(head)).start()
    sample = head[max(0, first - 20) : first + 40].decode(code_page, "ignore")
    return Encoding(code_page, certain=False, sample=sample)


def _legacy_code_page(head: bytes) -> str | None:
    """None means UTF-8, perhaps with damaged records, which are then reported one by one."""
    lines, size = [], 0
    for line in head.split(b"\n"):
        if not line.isascii():
            lines.append(line[:_SAMPLE_BYTES])
            size += len(line)
            if size > _SAMPLE_BYTES:
                break
    sample = b"\n".join(lines)
    decoded = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample)
    invalid = len(re.findall("[\udc80-\udcff]", decoded))
    valid = len(decoded) - len(decoded.encode("ascii", "ignore")) - invalid
    if valid >= invalid:
        return None

    runs = _HIGH_BYTES.findall(sample)
    high = sum(map(len, runs))
    # Western text has an accent here and there. Other scripts fill whole words with high bytes.
    if high <= 2 * len(runs):
        if valid or _NOT_WESTERN.search(sample):
            return None
        return "cp1250" if _CENTRAL_EUROPEAN.search(sample) else "cp1252"
    if high < _ENOUGH_TO_GUESS:
        return None
    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=_OTHER_CODE_PAGES).best()
    return best.encoding if best else None
