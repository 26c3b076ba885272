"""The command, in a process that gets kill -9 at a chosen moment of a step.

python -m tests.steps.dying COMMIT_NUMBER before|after ARGUMENTS...
"""

import os
import signal
import sys
from contextlib import contextmanager
from itertools import count

from streamcheck.cli.main import main
from streamcheck.engines.writing import WriteConnection
from streamcheck.scheduler import leases

number, moment = int(sys.argv.pop(1)), sys.argv.pop(1)
commits, transaction = count(1), WriteConnection.transaction


@contextmanager
def fatal_transaction(*arguments, **options):
    with transaction(*arguments, **options):
        yield
        is_fatal = next(commits) == number
        if is_fatal and moment == "before":
            os.kill(os.getpid(), signal.SIGKILL)
    if is_fatal:
        os.kill(os.getpid(), signal.SIGKILL)


WriteConnection.transaction = fatal_transaction
leases.LEASE_SECONDS = 0.5  # how long the restart has to wait
os.environ["VICTIM"] = str(os.getpid())
main()
