"""Finding the Python function that a transform step names."""

import hashlib
import importlib
import linecache
import sys
import traceback
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from streamcheck.engines.error_messages import describe
from streamcheck.steps.errors import StepError
from streamcheck.steps.transforms import Transform
from streamcheck.values.errors import did_you_mean


def find_transform(reference: str, folder: Path) -> Transform:
    """`reference` is module:function. A module beside the config is read again when it changes."""
    module_name, name = reference.split(":")
    path = folder / (module_name if module_name.endswith(".py") else f"{module_name}.py")
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that a file there cannot hide a library
    try:
        module = _run_file(path, path.read_bytes()) if path.is_file() else importlib.import_module(module_name)
    except (Exception, SystemExit) as error:  # noqa: BLE001 - a user's module can raise anything
        raise StepError(f"cannot import {module_name}: {described(error)}") from None
    if not hasattr(module, name):
        raise StepError(f"{module_name} has no function '{name}'{did_you_mean(name, vars(module))}")
    found = getattr(module, name)
    if not isinstance(found, Transform):
        raise StepError(f"{reference} is not a transform: put @streamcheck.transform above it")
    return found


def described(error: BaseException) -> str:
    """An error in a user's code, with the line that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    if frames[-1].name == "_bind":  # `inspect` refused the arguments, so none of their code ran
        return f"{type(error).__name__}: {error}"
    theirs = [frame for frame in frames if not frame.filename.startswith(("<", str(Path(__file__).parent)))]
    # Its text may quote rows that the code has read, so only what the user's own file spells out is kept.
    text = describe(error, *linecache.getlines((theirs or frames)[0].filename))
    last = frames[-1]
    return text + (f" ({Path(last.filename).name}:{last.lineno})" if last in theirs else "")


@lru_cache(maxsize=128)
def _run_file(path: Path, source: bytes) -> ModuleType:
    # Named after its path, since two projects in one process may each have a pipelines.py.
    module = ModuleType(f"_streamcheck_{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module
