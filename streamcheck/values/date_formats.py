"""What a partition's `format` says about the text or numbers in its column."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from streamcheck.values.calendar import Grain

EPOCH_UNITS = {"epoch_s": 1, "epoch_ms": 10**3, "epoch_us": 10**6, "epoch_ns": 10**9, "%s": 1}
"""How many of each make a second."""

_CODE = re.compile(r"%-?.")
_SHORTHANDS = {"%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%T": "%H:%M:%S", "%R": "%H:%M"}
_ISO = re.compile(r"%Y-%m-%d([T ]%H(:%M(:%S(\.%f)?)?)?)?( ?(Z|%z))?")
_IN_ORDER = ["%Y", "%m", "%d", "%H", "%M", "%S", "%f"]
# Every field has its longest spelling here, and none is at the start of its range.
_MOMENT = datetime(2026, 9, 23, 11, 30, 30, 500000)


@dataclass(frozen=True)
class DateFormat:
    """strftime codes, for a column whose partitions are of one `grain`."""

    written: str
    grain: Grain

    @cached_property
    def codes(self) -> str:
        return _CODE.sub(lambda code: _SHORTHANDS.get(code[0], code[0]), self.written)

    @property
    def is_iso(self) -> bool:
        return bool(_ISO.fullmatch(self.codes))

    @property
    def has_zone(self) -> bool:
        return self.codes.endswith("Z") or not {"%z", "%Z"}.isdisjoint(_CODE.findall(self.codes))

    @property
    def sorts_by_time(self) -> bool:
        found = _CODE.findall(self.codes)
        return found == _IN_ORDER[: len(found)]

    @cached_property
    def head(self) -> str | None:
        """Its start, which is alike for all the rows of a partition and for no others. None if it has no such start."""
        coarse = [_MOMENT.replace(year=2027), _MOMENT.replace(month=12), _MOMENT.replace(day=24)]
        fine = [_MOMENT.replace(minute=1), _MOMENT.replace(second=1), _MOMENT.replace(microsecond=1)]
        (coarse if self.grain == "hour" else fine).extend([_MOMENT.replace(hour=10), _MOMENT.replace(hour=23)])
        for end in [len(self.codes), *reversed([code.start() for code in _CODE.finditer(self.codes)])]:
            start = self.codes[:end]
            spelt = _MOMENT.strftime(start)
            if all(other.strftime(start) == spelt for other in fine):
                return start if all(other.strftime(start) != spelt for other in coarse) else None
        return None

    @property
    def longest_head(self) -> int:
        return len(_MOMENT.strftime(str(self.head)))

    @property
    def digits(self) -> int | None:
        """How many it gives, if it gives nothing else."""
        spelt = _MOMENT.strftime(self.codes)
        return len(spelt) if spelt.isdigit() else None

    def reads(self, text: str) -> bool:
        try:
            moment = datetime.strptime(text, self.codes.replace("%-", "%").replace("%e", "%d"))
        except ValueError:
            return False
        # strptime also takes 3 for 03, which no filter would find.
        return text.startswith(moment.strftime(str(self.head)))
