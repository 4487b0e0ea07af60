"""The workloads, for asv."""

from .qualities import accuracy
from .startup import NAMES, first_call
from .workloads import WORKLOADS


class Workloads:
    params = (list(WORKLOADS),)
    param_names = ("workload",)
    timeout = 600  # a cold cache compiles during set-up

    def setup(self, name):
        self.data = WORKLOADS[name].data()
        self.call = WORKLOADS[name].ours(self.data)
        self.quality = WORKLOADS[name].quality(self.data, self.call())

    def time_call(self, name):
        self.call()

    def peakmem_call(self, name):
        self.call()

    def track_quality(self, name):
        """The error rate, as asv takes a rise for a regression; or the workload's own measure."""
        return 1 - self.quality if WORKLOADS[name].quality is accuracy else self.quality


_EMPTY_CACHE = """
import os, tempfile
folder = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = folder.name
"""


class FirstCall:
    params = (NAMES,)
    param_names = ("estimator",)
    timeout, repeat, number = 300, 3, 1

    def timeraw_cached(self, name):
        call, setup = first_call(name)
        exec(setup + call, {})
        return call, setup

    def timeraw_cold(self, name):
        call, setup = first_call(name)
        return call, _EMPTY_CACHE + setup


class Package:
    timeout, repeat, number = 600, 1, 1

    def timeraw_import(self):
        return "import fastcls"

    def timeraw_warmup(self):
        return "from fastcls.__main__ import main; main(['warmup'])", _EMPTY_CACHE
