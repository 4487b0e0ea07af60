"""What fastcls will use on this machine."""

import numba

import fastcls
from fastcls.runtime.compiler import cache, target
from fastcls.runtime.parallel.threads import available_threads


def run() -> None:
    entries = len(list(cache.FOLDER.glob("fastcls.*")))
    facts = {
        "fastcls": f"{fastcls.__version__} (Numba {numba.__version__})",
        "CPU": target.CPU_NAME,
        "vector width": f"{8 * target.VECTOR_BYTES} bits",
        "8-bit dot product": "yes" if target.HAS_BYTE_DOT else "no",
        "tile": f"{target.GROUP} x {target.PANEL_BYTES // 4} float32",
        "threads": available_threads(),
        "cache folder": f"{cache.FOLDER} ({entries} kernels)",
    }
    for name, fact in facts.items():
        print(f"{name:<19}{fact}")
