"""Keeping passwords, and whatever came from the environment, out of everything that streamcheck says."""

import json
import re
import threading
from collections.abc import Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from streamcheck.values.numbers import LONGEST_SHOWN

MASK = "***"

# Masking every "a" would garble each message, and show the password by where the masks stand.
_SHORTEST_PASSWORD = 4
# Such values are everywhere in messages and SQL for other reasons: prod, 5432, 2026-03-14.
_PLAIN = re.compile(r".{0,5}|[A-Z]?[a-z]{1,11}|[a-z]{12}|[A-Z]{1,12}|\d{4}-\d\d-\d\d", re.DOTALL)
_PASSWORD_NAME = re.compile(r"PASS|PWD|SECRET|TOKEN|CREDENTIAL|(API|ACCESS|PRIVATE|SIGNING)_?KEY", re.IGNORECASE)
# Not a URL, a path, JSON or a sentence, whose words name other things too.
_TOKEN = re.compile(r"(?![/{\[]|.*://)\S+")
_REFERENCE = r"\$\{\w+\}"
_PASSWORD_IN_URL = re.compile(rf"(://[^:/@\s]*:)(?!{_REFERENCE}@)\S+(?=@)")


class Masks:
    """Texts that must not be shown, each with what is shown in its place. Thread-safe."""

    def __init__(self) -> None:
        self._shown_as: dict[str, str] = {}
        self._adding = threading.Lock()

    def add(self, text: str, shown_as: str, *, is_password: bool = False) -> None:
        def is_hidden(spelling: str) -> bool:
            return len(spelling) >= _SHORTEST_PASSWORD if is_password else not _PLAIN.fullmatch(spelling)

        if text in self._shown_as or not is_hidden(text):
            return
        with self._adding:  # a new dict, since other threads are reading the old one
            self._shown_as = dict.fromkeys(filter(is_hidden, _spellings(text)), shown_as) | self._shown_as

    def add_variable(self, name: str, value: str, *, is_password: bool = False) -> None:
        is_named_so = bool(_PASSWORD_NAME.search(name)) and value.lower() not in ("true", "false", "none")
        self.add(value, f"${{{name}}}", is_password=is_password or is_named_so)

    def add_within(self, name: str, value: object, key: str = "") -> None:
        """Each text and number in a variable's JSON."""
        if isinstance(value, dict | list):
            for inner, item in value.items() if isinstance(value, dict) else enumerate(value):
                self.add_within(name, item, str(inner))
        else:
            self.add_variable(name, str(value), is_password=bool(_PASSWORD_NAME.search(key)))

    def add_made_from(self, source: object, made: object) -> None:
        """What a template makes of a hidden text, such as its capitals or a part of it, is hidden too."""
        if isinstance(source, str) and (shown_as := self._shown_as.get(source)):
            for text in made if isinstance(made, list | tuple) else [made]:
                if isinstance(text, str):
                    self.add(text, shown_as)

    def copy(self) -> "Masks":
        masks = Masks()
        masks._shown_as = self._shown_as
        return masks

    def redact(self, text: str) -> str:
        shown_as = self._shown_as
        if found := [hidden for hidden in shown_as if hidden in text]:
            found.sort(key=len, reverse=True)
            # In one pass, and over references, so that a mask is never masked again.
            pattern = "|".join([*map(_pattern, found), _REFERENCE])
            text = re.sub(pattern, lambda match: shown_as.get(match[0], match[0]), text)
        return _PASSWORD_IN_URL.sub(rf"\1{MASK}", text) if "://" in text else text

    def redact_words(self, text: str) -> str:
        """`redact` for a database's error, which may quote just one word of a hidden text."""
        shown_as = {
            word.lower(): mask
            for hidden, mask in self._shown_as.items()
            if _TOKEN.fullmatch(hidden)
            for word in re.findall(r"\w+", hidden)
            if not _PLAIN.fullmatch(word)
        }
        return re.sub(rf"{_REFERENCE}|\w+", lambda word: shown_as.get(word[0].lower(), word[0]), self.redact(text))


def _spellings(text: str) -> Iterator[str]:
    """As URLs, JSON, Python, SQL and our own messages write it."""
    yield from (text, text.strip(), text.lower(), " ".join(text.split()), text[:LONGEST_SHOWN])
    yield from (quote(text, safe="", errors="replace"), quote_plus(text, errors="replace"))
    yield from (unquote(text), unquote_plus(text))
    yield from (json.dumps(text)[1:-1], repr(text)[1:-1], text.replace("'", "''"))
    yield from (line.strip() for line in text.splitlines())  # a job's output comes a line at a time
    if url := re.fullmatch(r"https?://[^/]+(/[^?]{12,})?(\?.+)?", text):  # errors leave out its host or its query
        yield from filter(None, [*url.groups(), text.partition("?")[0]])


def _pattern(hidden: str) -> str:
    """100000 is not found in 1000000."""
    return rf"(?<!\d){hidden}(?!\d)" if hidden.isdecimal() else re.escape(hidden)


# One for the process, because logs are one stream for the process.
MASKS = Masks()
redact = MASKS.redact
"""Call this on any text that came from the config, a driver, a library or a job, and before shortening it."""


def remember_secret(secret: str) -> None:
    """From now on, `redact` masks this password, however plain it is."""
    MASKS.add(secret, MASK, is_password=True)


def redact_within(value: object) -> object:
    """`redact` for each text in plain data."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, Mapping):
        return {redact_within(key): redact_within(item) for key, item in value.items()}
    return [redact_within(item) for item in value] if isinstance(value, list | tuple) else value
