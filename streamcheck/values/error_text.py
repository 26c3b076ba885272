"""Taking rows' values out of an error's text, whoever wrote it and whatever it says."""

import re

from streamcheck.values.error_words import ERROR_WORDS, TYPE_NAMES
from streamcheck.values.secrets import redact

GAP = "…"
_KEPT_AT_EACH_END = 1000

_SIZED_TYPE = r"(?:varying|(?:var)?char|character|numeric|decimal|bit|timestamp)\(\d+(?:, ?\d+)?\)|u?int\d+"
_PLACE = r"(?:on|at|in) (?:line|row|byte|position):? \d+|precision \d+, scale \d+"
_WORD = r"""[^\s()\[\]{},;"'`=]+"""
_PIECE = re.compile(
    rf"""(?P<usual>(?:{_SIZED_TYPE}|{_PLACE}|[a-z]+n't|[a-z]+\(s\)|-)(?=[\s,.:;!)]|$))"""
    rf"""|(?P<enclosed>(?<!\w)(?P<quote>["'`]).*?(?P=quote)(?!\w)|\([^()]*\)|\[[^\[\]]*\]|\{{[^{{}}]*\}})|{_WORD}""",
    re.IGNORECASE,
)
_NAME = re.compile(r"[^\W\d]\w*")


def without_values(text: str, *known: str) -> str:
    """`text` with a gap for whatever may be a row's value. `known` is the statement, and names from the catalogue.

    Quoted or bracketed text stays if `known` has it. So does any other word, or if errors are usually made of it.
    A value can hold quotes and usual words too, so from the first piece that goes to the last only names stay.
    """
    text = " ".join(redact(text).split())
    if len(text) > 2 * _KEPT_AT_EACH_END:
        text = f"{text[:_KEPT_AT_EACH_END]}{GAP}{text[-_KEPT_AT_EACH_END:]}"
    source = " ".join(redact(" ".join(known)).casefold().split())
    doubtful = [piece for piece in _PIECE.finditer(text) if not _is_harmless(piece, source)]
    if not doubtful:
        return text
    start, end = doubtful[0].start(), doubtful[-1].end()
    words = (word.rstrip(".:") for word in re.findall(_WORD, text[start:end]))
    names = [word for word in words if _is_name(word, source)]
    return f"{text[:start]}{GAP}{''.join(f' {name} {GAP}' for name in list(dict.fromkeys(names))[:5])}{text[end:]}"


def _is_harmless(piece: re.Match[str], source: str) -> bool:
    if piece["usual"]:
        return True
    if piece["enclosed"]:
        inside = piece[0][1:-1]
        return _has(source, inside) or inside.casefold() in TYPE_NAMES or _are_names(inside, source)
    word = piece[0].rstrip(".:!?")
    return word.casefold() in ERROR_WORDS or _has(source, word) or _are_names(word, source)


def _are_names(text: str, source: str) -> bool:
    """Such as shop.orders, or a key's columns."""
    return all(_NAME.fullmatch(part) and _has(source, part) for part in re.split(r"\.|, ", text.replace('"', "")))


def _is_name(word: str, source: str) -> bool:
    return len(word) > 1 and word.casefold() not in ERROR_WORDS and _are_names(word, source)


def _has(source: str, text: str) -> bool:
    text = text.casefold()
    return not text or (text in source and bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", source)))
