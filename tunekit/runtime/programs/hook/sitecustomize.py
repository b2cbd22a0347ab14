"""`tunekit run` puts this folder on PYTHONPATH, so that each Python child process that uses pyopencl joins the run.

Any Python may load this, also one without tunekit, so it uses nothing of tunekit's until pyopencl is imported.
"""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any


def _join() -> None:
    try:
        from tunekit.runtime.programs.session import join
    except (ImportError, SyntaxError):
        return
    join()


def _join_at_first_use(pyopencl: Any) -> None:
    def joining(owner: Any, name: str) -> None:
        def first(*args: Any, **options: Any) -> Any:
            setattr(owner, name, original)
            _join()
            return original(*args, **options)

        original = getattr(owner, name)
        setattr(owner, name, first)

    joining(pyopencl, "get_platforms")
    joining(pyopencl.Program, "__init__")


class _AfterPyopencl:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "pyopencl":
            return None
        finders = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
        if spec is not None:
            execute = spec.loader.exec_module

            def executing(module: Any) -> None:
                execute(module)
                # If it is tunekit that imports pyopencl, its own modules are only half loaded.
                _join_at_first_use(module) if "tunekit" in sys.modules else _join()

            spec.loader.exec_module = executing
        return spec


def _run_the_one_hidden_by_this() -> None:
    home = os.path.dirname(__file__)  # noqa: PTH120 - pathlib would slow every child's start
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if folder != home])
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if os.environ.get("TUNEKIT_RUN"):
    sys.meta_path.insert(0, _AfterPyopencl())
_run_the_one_hidden_by_this()
