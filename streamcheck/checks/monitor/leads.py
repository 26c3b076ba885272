"""From a failure's findings to the plain metrics that the search for its cause breaks down."""

from collections.abc import Sequence

from streamcheck.checks.monitor.findings import Finding, Kind
from streamcheck.checks.monitor.profiles import Profiles
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Count, Distinct, Share
from streamcheck.metrics.distribution import Commonest
from streamcheck.metrics.predicates import Fails, IsNull, Predicate, Repeated
from streamcheck.metrics.profile import COUNTED, LOGARITHMS, HasFigure, MeanFigure, Profile

_MOST = 3
_OF_ANY = ("rows", "values")


def leads(found: Sequence[Finding], profile: Profile, profiles: Profiles) -> tuple[Metric, ...]:
    # A nested column has no other figure, and is left out when rows are compared.
    compared = tuple(dict.fromkeys(column for column, figure in profiles.today.figures if figure not in _OF_ANY))
    # Another column may have changed on the same date for a reason of its own.
    first = found[0]
    own = [each for each in found if each.column == first.column or (each.figure, first.kind) == ("gone", Kind.VOLUME)]
    own.sort(key=lambda each: each.kind != Kind.REPEATS)  # repeats tell the very rows, and a count does not
    metrics = (_lead(each, profile, compared) for each in own)
    # A size may have been moved by a few rows that got one value.
    mix = [Commonest(profile.source, first.column)] if first.figure in LOGARITHMS else []
    return tuple(dict.fromkeys([*filter(None, metrics), *mix]))[:_MOST]


def _lead(finding: Finding, profile: Profile, compared: tuple[str, ...]) -> Metric | None:
    source, column, figure = profile.source, finding.column, finding.figure

    def share(grown: Predicate, among: Predicate | None = None) -> Share:
        """Of the good rows, as a rule's is."""
        return Share(source, grown if finding.is_fall else Fails(grown), among)

    if figure == "rows":
        return Count(source)
    if figure in ("repeats", "key"):
        return share(Repeated(profile.unique_key if figure == "key" else compared))
    if figure == "values":
        return share(Fails(HasFigure(column, figure)))  # NaN counts too
    if figure in COUNTED:
        return share(HasFigure(column, figure), Fails(IsNull(column)))
    if figure in LOGARITHMS:
        return MeanFigure(source, column, figure)
    if figure == "gone":
        return Distinct(source, column)
    return Commonest(source, column) if figure == "mix" else None
