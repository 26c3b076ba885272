"""Text that can point at a person, whatever column it is in."""

import re

_IDENTIFYING = re.compile(
    r"\S@\S|^@\w"  # an email address or a handle
    r"|(\d[ ().+/-]{0,2}){7}"  # a phone, card or social security number, or a date of birth
    r"|\d\.\d+\.\d+\.\d|([0-9a-fA-F]{0,4}:){3}"  # a network address
    r"|^\d+\w? \w+ \w"  # a street address
    r"|(?=[\w-]{0,19}\d)[\w-]{20}"  # a token or a UUID
)


def may_identify(text: str) -> bool:
    return bool(_IDENTIFYING.search(text))
