"""The run-time tuner: launches in the caller's own context, under the best configuration known."""

from tunekit.runtime.answers import Answer, Origin
from tunekit.runtime.prepared import PreparedLaunch
from tunekit.runtime.tuner import Tuner
from tunekit.runtime.wrapped import TunedKernel

__all__ = ["Answer", "Origin", "PreparedLaunch", "TunedKernel", "Tuner"]
