"""Probes are strings on which implementations of a tokenizer are known to disagree."""

from collections.abc import Iterable

_PROBES = (
    "",
    " ",
    "The quick brown fox doesn't jump; it's WE'LL I'M they'Re.",
    "  leading and trailing  ",
    "Steps:\n\n1. Boil.\n\n2. Add  2b,   3 eggs\n\t4",
    "1234567890 3.14159 1,000,000 2024-03-01",
    "def f(x):\n    return {'a': [x ** 2]}  # note\r\n\r\n\n\n",
    "----- ===== ..... ______ ----------- ............. ********* /////",
    "café cafe\u0301 Ångström \u212b ﬁ x² ½ İstanbul ǅ ſ 'ſ",
    "no\u00a0break\u2009thin\u3000wide\u200bzero\u2028line\u0085next \u00a0 x\ufeff",
    "你好，世界！こんにちは。안녕하세요 สวัสดีครับ",
    "Привет, мир! مرحبا می\u200cخواهم שלום नमस्ते ١٢٣",
    "👨\u200d👩\u200d👧 🇫🇷 ❤\ufe0f 𝔘𝔫𝔦",
    "\x00\x01\x0b\x0c\x1b[0m\x1c\x7f",
    "▁under Ġscore ##piece <0x41>",
    "https://example.com/a_b?c=1&d=%20 " + "a" * 300,
)


def probe_strings(added_tokens: Iterable[str]) -> list[str]:
    """List the probes, with added tokens: some engines agree on all plain text and on no chat row."""
    tokens = list(added_tokens)
    around = [f"{token}a{token} b {token}\n{token}{token} " for token in tokens[:24] + tokens[24:][-8:]]
    return [*_PROBES, *around, "x ".join(tokens[:2000])]
