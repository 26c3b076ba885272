"""streamcheck against its peers and hand-tuned SQL, on PostgreSQL and DuckDB. Linux only.

    python -m benchmarks.peers [--sizes 1k 100k] [--contestants floor streamcheck:dqdl soda4] [--engines duckdb]

It installs each peer into an environment of its own and generates the data, both once, in the user's cache folder.
Then it starts a PostgreSQL of its own and hands over to run.py, which takes the other options.
"""

import argparse
import filecmp
import shutil
import subprocess
import sys
import venv
from pathlib import Path

from tests.services.downloads import CACHE
from tests.services.postgres import Postgres

HERE = Path(__file__).resolve().parent
VENVS, DATA = CACHE / "peers", CACHE / "peers-data"
POSTGRES_SETTINGS = {"shared_buffers": "2GB", "work_mem": "64MB", "shared_preload_libraries": "pg_stat_statements"}


def install(requirements):
    folder = VENVS / requirements.stem
    installed = folder / "requirements.txt"
    if not (installed.exists() and filecmp.cmp(installed, requirements, shallow=False)):
        venv.create(folder, clear=True, with_pip=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", "--requirement", requirements], check=True)
        shutil.copy(requirements, installed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", nargs="+", default=["bad", "1k", "100k", "1m", "90d"])
    parser.add_argument("--engines", nargs="+", choices=["duckdb", "postgres"], default=["duckdb", "postgres"])
    args, for_run = parser.parse_known_args()
    for requirements in sorted((HERE / "requirements").glob("*.txt")):
        install(requirements)
    python = VENVS / "floor" / "bin" / "python"
    with Postgres(POSTGRES_SETTINGS) as server:
        postgres = ["--pg", server.url("")] if "postgres" in args.engines else []
        duckdb = ["--data", DATA] if "duckdb" in args.engines else []
        sizes = ["--sizes", *args.sizes]
        subprocess.run([python, HERE / "data.py", "--data", DATA, *postgres, *sizes], check=True, stdout=sys.stderr)
        where = ["--venvs", VENVS, "--streamcheck", sys.executable]
        subprocess.run([python, HERE / "run.py", *where, *duckdb, *postgres, *sizes, *for_run], check=True)


main()
