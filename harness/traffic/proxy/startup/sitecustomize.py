"""Python imports this as it starts. It installs our wrappers, and then gives way to the program's own."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def _run_the_programs_own() -> None:
    others = [folder for folder in sys.path if not Path(folder, "harness_startup").is_dir()]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        sys.modules[spec.name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    try:
        if sys.hexversion >= 0x030900F0:  # an older Python is left unwrapped
            import_module("harness_startup.hooks").install()
    finally:
        _run_the_programs_own()
