"""Outside text, made safe to show."""

import re

# Everything but printable ASCII, so that the common case costs one scan in C.
_SUSPECT = re.compile(r"[^\n\t -~]")
# Printable by Python's rule, yet they draw nothing and so can hide text.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0\U000e0100-\U000e01ef]")


def inert(text: str) -> str:
    """Spell out escapes, direction marks and other invisible characters. Line breaks stay."""
    return _SUSPECT.sub(_visible, text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return inert(text).replace("\n", "\\n").replace("\t", "\\t")


def _visible(match: re.Match[str]) -> str:
    char = match[0]
    return char if char.isprintable() and not _BLANK.match(char) else ascii(char)[1:-1]
