"""The short fault run. To see more of a failure: python -m tests.chaos --seed 1 --short --logs FOLDER"""

from pathlib import Path

import pytest

from tests.chaos.checker import check
from tests.chaos.plan import Fault, Round, plan
from tests.chaos.running import run
from tests.services.fixtures import skip_if_not_installed

pytestmark = pytest.mark.timeout(900)

STOCK_ACKNOWLEDGEMENT = Path(__file__).with_name("stock_faust.py")


def test_every_rule_holds(tmp_path):
    with skip_if_not_installed():
        evidence = run(plan(1, short=True), 1, logs=tmp_path)
    assert check(evidence) == {}
    assert {each.is_closed for each in evidence.incidents.values()} == {True, False}
    assert any('"caused_by"' in body for body in evidence.stored_runs)


def test_with_fausts_own_acknowledgement_landings_are_lost():
    rounds = [Round(plan(1, short=True)[0].events, [Fault("stop", "store", 0, 5)])]
    with skip_if_not_installed():
        broken = check(run(rounds, 1, prelude=STOCK_ACKNOWLEDGEMENT.read_text()))
    print({rule: len(cases) for rule, cases in broken.items()})
    assert "no landing without its result" in broken
