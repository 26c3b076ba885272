"""Fuzz the config reader, with the compiling of checks. It is not part of the test run.

pip install atheris && python -m tests.fuzz.config -max_total_time=60
"""

import contextlib
import importlib
import pkgutil
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["streamcheck"]):
    import streamcheck.checks

    for module in pkgutil.walk_packages(streamcheck.checks.__path__, "streamcheck.checks."):
        importlib.import_module(module.name)  # otherwise imported too late to be instrumented
    from streamcheck.project import load_checked_config
    from streamcheck.values.errors import ConfigError

DOCS = Path(__file__).resolve().parents[2] / "docs"
CHECKS_GO_HERE = "connections: {w: 'sqlite:///w.db'}\ndatasets:\n d:\n  table: t\n  checks:\n"


def seeds():
    for page in DOCS.glob("*.md"):
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
            indented = "".join(f"   {line}\n" for line in block.splitlines())
            yield CHECKS_GO_HERE + indented if block.startswith("-") else re.sub(r"\$\{\w+\}", "x", block)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as project:
        path = Path(project, "streamcheck.yaml")

        def load(data: bytes) -> None:
            if b"include" not in data:  # a mutated glob could walk the whole disk
                path.write_bytes(data)
                with contextlib.suppress(ConfigError):
                    load_checked_config(path)

        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_text(seed)
        atheris.Setup([*sys.argv, corpus], load)
        atheris.Fuzz()
