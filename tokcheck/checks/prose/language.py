"""Rough signs of a text's language, enough to respect its typography."""

import re

from tokcheck.core.example import Example
from tokcheck.core.screen import linear_test, utf8

_CJK = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Bopomofo}]"
_RIGHT_TO_LEFT = r"[\p{Arabic}\p{Hebrew}\p{Syriac}\p{Thaana}\p{Nko}]"
_WORD = re.compile(r"[^\W\d_]+")
_ELISION = re.compile(r"\b(?:[cdjlmns]|qu)['’][aeiouhyéèêà]\w", re.IGNORECASE)
# Neither list has a word that is common in the other language.
_FRENCH = frozenset(
    """le la les un une des du de et est sont je tu il elle nous vous ils elles ce cette ces que qui quoi quel
    quelle où pourquoi combien pas avec dans sur au aux mon mes votre très bien oui bonjour bonsoir salut
    merci ça voici voilà être à vraiment""".split()
)
_ENGLISH = frozenset(
    """the is are was were of and to in it you that this what why how who where when which for with not do
    does can i we they he she be have has my your yes hello hi thanks please there really""".split()
)
# No other language has these as common words.
_ONLY_ENGLISH = re.compile(
    r"(?i)\b(?:the|and|of|that|this|with|you|your|what|why|how|who|which|when|they|she|his|it|not|were|been|from"
    r"|have|does|would|there|their|many|much|if|but)\b|[a-z]['’](?:s|t|ll|re|ve|d)\b|\bI['’]m\b"
)
_SAMPLE = 4000


def has_cjk(text: str) -> bool:
    return not text.isascii() and linear_test(_CJK)(utf8(text)) is not None


def has_right_to_left(text: str) -> bool:
    return not text.isascii() and linear_test(_RIGHT_TO_LEFT)(utf8(text)) is not None


def is_cjk_context(text: str, example: Example) -> bool:
    """A field of only digits or marks takes the language of its row."""
    return has_cjk(text) or (
        any(has_cjk(field.text) for field in example.fields[:20]) and not has_english_word(text)
    )


def is_french(text: str) -> bool:
    french, english = _scores(text, 300)
    return french > english


def has_english_word(text: str) -> bool:
    return _scores(text)[1] > 0


def is_english(text: str) -> bool:
    """Whether one word in twenty shows it. A few words with no accents are given the benefit of the doubt."""
    words = _WORD.findall(text[:_SAMPLE])
    if len(words) < 6 and all(map(str.isascii, words)):
        return True
    return 20 * len(_ONLY_ENGLISH.findall(text[:_SAMPLE])) >= len(words)


class EnglishTest:
    """Whether places in a text are surely not French, which puts a space before : ; ! and ?."""

    def __init__(self, text: str, example: Example) -> None:
        self._text = text
        self._example = example
        self._overall: bool | None = None

    def holds_at(self, position: int, by_row: bool = True) -> bool:
        """With `by_row`, a sentence that shows no language takes that of its row."""
        sentence = re.split(r"[.!?\n:\"“«]", self._text[max(0, position - 120) : position])[-1]
        french, english = _scores(sentence)
        if french != english or not by_row:
            return english > french
        if self._overall is None:
            # A row that translates has both languages, so a sentence with no sign of either is left alone.
            whole = " ".join(field.text[:_SAMPLE] for field in self._example.fields[:20])
            french, english = _scores(whole, len(whole))
            self._overall = english > 4 * french and not re.search(
                r"(?i)french|français|\w\s[:;]\s|[\u00a0\u202f][!?]", whole
            )
        return self._overall


def _scores(text: str, limit: int = _SAMPLE) -> tuple[int, int]:
    sample = text[:limit].lower()
    words = _WORD.findall(sample)
    french = sum(map(_FRENCH.__contains__, words)) + len(_ELISION.findall(sample))
    return french, sum(map(_ENGLISH.__contains__, words))
