"""What can be wrong with a ruleset or a rule."""

from typing import TYPE_CHECKING

from streamcheck.values.errors import StreamcheckError, UsageError

if TYPE_CHECKING:
    from lark import ParseTree, Token

_CONTEXT = 60  # characters shown on each side of the caret


class DqdlError(UsageError):
    """Text that is not DQDL. The message gives the place, the line with a caret, and what to write."""

    def __init__(self, reason: str, text: str, position: int, source: str) -> None:
        start = text.rfind("\n", 0, position) + 1
        self.line = text.count("\n", 0, position) + 1
        self.column = position - start + 1
        before = text[max(start, position - _CONTEXT) : position].replace("\t", " ")
        after = text[position : position + _CONTEXT].partition("\n")[0]
        self.detail = f"{reason}\n    {before}{after}\n    {' ' * len(before)}^"
        super().__init__(f"{source}:{self.line}:{self.column}: {self.detail}")


class ParseError(Exception):
    """Raised inside the parser, which adds the text and its source to make a DqdlError."""

    def __init__(self, at: "Token | ParseTree", reason: str) -> None:
        super().__init__(reason)
        self.position: int = (at.start_pos or 0) if isinstance(at, str) else at.meta.start_pos


class RuleError(StreamcheckError):
    """A rule that parses but cannot be evaluated, such as one with an unknown function. It ends as `error`."""


class UnknownAlias(RuleError):
    """A rule names a reference that the check does not define."""


class NoValue(Exception):
    """The data gives a rule nothing to compare, for a reason that makes the rule fail."""
