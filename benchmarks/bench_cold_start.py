"""From `import` to the first result, in a process whose PyTorch is already running on the GPU."""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from harness import Row

RUNS = 3


def first_result_us(code: str) -> float:
    x, y, out = (torch.randn(1024, device="cuda") for _ in range(3))
    expected = x + y
    torch.cuda.synchronize()
    start = time.perf_counter()
    exec(code, {"x": x, "y": y, "out": out})
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    assert torch.equal(out, expected)
    return 1e6 * elapsed


def in_new_processes(code: str) -> float:
    """The median. Each process is a fork of this one, which has imported PyTorch alone."""
    times = []
    for _ in range(RUNS):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            times.append(child.submit(first_result_us, code).result())
    return statistics.median(times)


def rows() -> Iterator[Row]:
    from launchers import built

    files = built()
    cases = {"one GPU target": f"import polykern; polykern.load({files.ours!r}).add(x, y, out)"}
    if fat := os.environ.get("POLYKERN_SAXPY"):  # The library that `make demo` builds.
        cases["four GPU targets"] = f"import polykern; polykern.load({fat!r}).saxpy(1, x, y, out)"
    peers = {
        "tvm-ffi": f"import tvm_ffi; tvm_ffi.load_module({files.tvm_ffi!r}).add(x, y, out)",
        "PyTorch extension": "import torch_extension; torch_extension.add(x, y, out)",
    }
    path = [str(Path(files.torch_extension).parent), *sys.path]
    output = subprocess.check_output(
        [sys.executable, __file__, json.dumps(cases | peers)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(path)},
    )
    times = json.loads(output)
    for case in cases:
        yield Row("cold_start", case, times[case], None, {name: times[name] for name in peers})


if __name__ == "__main__":
    print(json.dumps({name: in_new_processes(c) for name, c in json.loads(sys.argv[1]).items()}))
