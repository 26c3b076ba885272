"""A parsed ruleset, as plain values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from fractions import Fraction
from typing import Literal, TypeAlias

from streamcheck.metrics.dates import Moment
from streamcheck.metrics.text import Keyword

OperandKind = Literal["number", "string", "date", "duration", "size"]


@dataclass(frozen=True)
class FunctionCall:
    """A function, such as `last(3)`."""

    name: str
    arguments: tuple["Numeric", ...]


@dataclass(frozen=True)
class Arithmetic:
    """A chain such as `2 + 1 * 3`, which DQDL works out from left to right."""

    signs: str
    arguments: tuple["Numeric", ...]


Numeric: TypeAlias = Fraction | FunctionCall | Arithmetic
# A size is its number of bytes, and a duration is a timedelta.
Operand: TypeAlias = Numeric | Moment | timedelta | str | Keyword


@dataclass(frozen=True)
class Condition:
    operator: str
    """One of = != < <= > >=, or `between`, `in` or `matches`, each with or without a leading `not `."""
    operands: tuple[Operand, ...]
    kind: OperandKind
    text: str


@dataclass(frozen=True)
class Rule:
    """One rule or analyzer."""

    type: str
    parameters: tuple[str, ...] = ()
    condition: Condition | None = None
    where: str | None = None
    threshold: Condition | None = None
    tags: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    text: str = ""
    """As written, on one line, without comments and labels."""
    line: int = 1

    def leaves(self) -> Iterator["Rule"]:
        yield self


@dataclass(frozen=True)
class Composite:
    operator: Literal["and", "or"]
    operands: tuple["Rule | Composite", ...]
    labels: Mapping[str, str]
    text: str

    def leaves(self) -> Iterator[Rule]:
        for operand in self.operands:
            yield from operand.leaves()


@dataclass(frozen=True)
class Ruleset:
    rules: tuple[Rule | Composite, ...]
    analyzers: tuple[Rule, ...]
