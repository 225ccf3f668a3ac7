"""Runs libsaxpy.so on the best device present, without any array framework."""

import sys

import polykern

lib = polykern.load(sys.argv[1])
device = next((gpu for gpu in polykern.devices() if lib.target_for(gpu)), "cpu")
print(lib.explain(device))

n = 1000
x = polykern.Array(range(n), device, "float32")
y = polykern.Array([1.0] * n, device)
out = polykern.Array.empty(n, "float32", device)
with polykern.trace() as launches:
    lib.saxpy(2.0, x, y, out)
print(launches[0])

if out.tolist() != [2 * i + 1 for i in range(n)]:
    sys.exit("saxpy gave a wrong result")
print(f"Python: saxpy is right on {device}")
