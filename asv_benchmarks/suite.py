"""The workloads, for asv."""

from .qualities import accuracy
from .workloads import FIRST_CALL, WORKLOADS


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


class FirstCall:
    timeout = 300
    repeat = 3
    number = 1

    def timeraw_import(self):
        return "import fastcls"

    def timeraw_cached(self):
        exec(FIRST_CALL, {})
        return FIRST_CALL

    def timeraw_cold(self):
        return FIRST_CALL, (
            "import os, tempfile; folder = tempfile.TemporaryDirectory(); "
            "os.environ['NUMBA_CACHE_DIR'] = folder.name"
        )
