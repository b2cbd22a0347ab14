"""tunekit finds the fastest correct way to launch an OpenCL kernel, remembers it, and applies it at run time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tunekit.errors import DISTRIBUTION
from tunekit.opencl.drivers import register_cpu_runtime

if TYPE_CHECKING:
    from tunekit.api import atune as atune
    from tunekit.api import replay as replay
    from tunekit.api import tune as tune
    from tunekit.campaign.api import atune_all as atune_all
    from tunekit.campaign.api import tune_all as tune_all
    from tunekit.campaign.outcomes import Campaign as Campaign
    from tunekit.campaign.verifying import verify as verify
    from tunekit.devices import list_devices as list_devices
    from tunekit.errors import TunekitError as TunekitError
    from tunekit.errors import TunekitWarning as TunekitWarning
    from tunekit.formats.problems import load_problem as load_problem
    from tunekit.problem.arguments import Image as Image
    from tunekit.problem.arguments import Local as Local
    from tunekit.problem.arguments import Sampler as Sampler
    from tunekit.problem.arguments import Scalar as Scalar
    from tunekit.problem.arguments import Scratch as Scratch
    from tunekit.problem.arguments import SubBuffer as SubBuffer
    from tunekit.problem.arguments import Tolerance as Tolerance
    from tunekit.problem.expected import ReferenceKernel as ReferenceKernel
    from tunekit.problem.problem import Problem as Problem
    from tunekit.problem.problem import Step as Step
    from tunekit.records import Config as Config
    from tunekit.records import Status as Status
    from tunekit.records import Trial as Trial
    from tunekit.report.front_plot import plot_front as plot_front
    from tunekit.report.page import write_report as write_report
    from tunekit.runtime import Tuner as Tuner
    from tunekit.runtime.programs.blocks import profile as profile
    from tunekit.runtime.programs.blocks import run as run
    from tunekit.search.result import Result as Result
    from tunekit.search.strategy import Strategy as Strategy
    from tunekit.tables import open_table as open_table
    from tunekit.tables.base import Table as Table

# Names load on first use: the command line and the worker processes start without what they do not need.
_MODULES = {
    "api": ["atune", "replay", "tune"],
    "problem.arguments": ["Image", "Local", "Sampler", "Scalar", "Scratch", "SubBuffer", "Tolerance"],
    "campaign.api": ["atune_all", "tune_all"],
    "campaign.outcomes": ["Campaign"],
    "campaign.verifying": ["verify"],
    "devices": ["list_devices"],
    "errors": ["TunekitError", "TunekitWarning"],
    "formats.problems": ["load_problem"],
    "problem.expected": ["ReferenceKernel"],
    "problem.problem": ["Problem", "Step"],
    "records": ["Config", "Status", "Trial"],
    "report.front_plot": ["plot_front"],
    "report.page": ["write_report"],
    "search.result": ["Result"],
    "runtime": ["Tuner"],
    "runtime.programs.blocks": ["profile", "run"],
    "search.strategy": ["Strategy"],
    "tables": ["open_table"],
    "tables.base": ["Table"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)

register_cpu_runtime()


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(DISTRIBUTION)
    if name not in _HOMES:
        raise AttributeError(f"module 'tunekit' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"tunekit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
