"""The words that databases and Python build their errors from. Any other word in an error may be a row's value.

A word that is missing here makes a message poorer, and never unsafe.
"""

_GRAMMAR = """
a about after again against all already also an and another any are as at be because been before being between both but
by can can't cannot could couldn't did do does doesn't don't due during each either else every for from had has have
here if in inside instead into is isn't it it's its least less many more most much must neither no non nor not of on
once one only or other out outside over same should since so some still such than that the their there these this
those through to too two under until up use used using via was were what when where whether which while with within
without would yet you your
"""
_TYPES = """
array bigint binary bit blob bool boolean bytea bytes char character date datetime datetime.date datetime.datetime
decimal decimal.decimal dict double enum float fraction hugeint inet int integer interval json jsonb list map nonetype
numeric precision real set smallint str string struct text time timedelta timestamp timestamptz tinyint tuple ubigint
uhugeint uinteger union usmallint utf-8 utf8 utinyint uuid varbinary varchar variant varying xml zone
"""
_WORDS = """
abort absolute access according add addition affect aggregate allocate allow alter ambiguous argument assign attempt
attribute automatically available bad balance base begin behavior bind binder block bound bounds bracket busy byte
callable cancel candidate capture cascade cast catalog change check class clause close code codec collation column
command commit compare comparison compile concatenate concurrent condition configuration conflict connect connection
constant constraint contain context conversion convert copy correct corrupt count create csv current cursor data
database datatype date/time day deadlock decode default deferred define delete delimiter deny depend dependency
destination detail detect dialect differ different digit dimension directory disk displacement distinct divide division
domain drop duplicate element empty encode end enough entry equal error escape evaluate exceed exception exclusion
execute exhausted exist expect explicit expression extension extra extract fail failure false few field file find
finite first foreign format found full function generate generated give given got group handle header hexadecimal hour
identity illegal image implement implicit incompatible incomplete incorrect index indices inexact infinite infinity
inherit input insert instance internal interrupt invalid io item iterable key large length limit line literal load lock
logarithm long magic malformed marked match math maximum memory minimum minute mismatch miss misuse mode modify modulo
month multiple multiplication name nan near need negative nest new not-null nothing null nullable number object occur
offset open operand operation operator option order output overflow owner parameter parentheses parenthesis parquet
parse parser partition path pattern perform permission policy position positional positive possible present previous
primary privilege process provide query quote raise random range read read-only readonly recognize record recursion
refer reference regex regexp regular relation remain rename repeat replace representation require resolve restrict
result return revert root round routine row row-level rule scalar scale schema second security select sequence
serialization serialize server short single size small sniff source space specifier specify square start statement
store strict subquery subscript subscriptable subtraction supply support surrogate syntax table take target temporary
terminate timeout timezone token transaction trigger true truncate try tuple twice type unable undefined underflow
unexpected unicode unique unit unknown unnest unpack unrecognized unsigned unsupported unterminated update valid value
variable view violate violation window write wrong year zero
"""


def _forms(word: str) -> list[str]:
    stem = word.removesuffix("e")
    endings = [f"{word}s", f"{word}es", f"{word}(s)", f"{word}ly", f"{word[:-1]}ies", f"{word[:-1]}ied"]
    return [word, *endings, *(f"{start}{end}" for start in (stem, word + word[-1]) for end in ("ed", "ing"))]


ERROR_WORDS = frozenset(_GRAMMAR.split()).union(*map(_forms, (_TYPES + _WORDS).split()))
TYPE_NAMES = frozenset(_TYPES.split())
