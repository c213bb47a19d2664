"""Spells out letters that pass for others, and leaves ordinary text in any script readable."""

import re
import unicodedata

_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_TOKEN = re.compile(r"\S+")
_WORD = re.compile(r"[^\W\d_]+")
_ADDRESS = re.compile(r"@|://|www\.|\.(?:com|org|net|io)\b")
# More marks than this on one letter are drawn over the lines above and below it.
_MAX_MARKS = 3


def spelt(text: str) -> str:
    """For a name in which every character counts, such as a recipient."""
    return _NOT_ASCII.sub(lambda match: ascii(match[0])[1:-1], text)


def unmasked(text: str) -> str:
    return text if text.isascii() else _TOKEN.sub(_token, text)


def _token(match: re.Match[str]) -> str:
    token = match[0]
    if token.isascii():
        return token
    marks = "".join("m" if unicodedata.category(char) in ("Mn", "Me") else " " for char in token)
    if "m" * (_MAX_MARKS + 1) in marks:
        return spelt(token)
    if _ADDRESS.search(token):
        return _NOT_ASCII.sub(_in_address, token)
    return _WORD.sub(_word, token)


def _in_address(match: re.Match[str]) -> str:
    """Scripts that leave no spaces put a whole sentence in the token of an address."""
    char = match[0]
    harmless = _wide(char) or unicodedata.category(char) in ("Ps", "Pe", "Pi", "Pf") or char == "…"
    return char if harmless else spelt(char)


def _word(match: re.Match[str]) -> str:
    word = match[0]
    strange = [c for c in word if not (_wide(c) or unicodedata.name(c, "").startswith("LATIN"))]
    mixed = strange and any(char.isascii() for char in word)
    return spelt(word) if mixed or unicodedata.normalize("NFKC", word).isascii() else word


def _wide(char: str) -> bool:
    return unicodedata.east_asian_width(char) == "W"
