"""Times builds and weighs libraries, beside plain multi-target nvcc and clang. It needs no GPU.

Both sides compile the same generated sources, with Ninja and the same ccache settings. Times are
CPU seconds of one job at a time, which other work on the machine disturbs least.
"""

import argparse
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import polykern
from polykern import toolchain
from polykern.targets import lookup

TARGETS = ["gfx942", "gfx950", "sm_90", "sm_100"]
ADDED = "sm_120"

# A register-tiled matrix product in six shapes. Only the last lines differ between the two sides.
SOURCE = """
#ifdef PK_TARGET
#include <polykern/kernel.h>
#endif

template <class T, int Tile>
__global__ void product_NUMBER(const T* a, const T* b, T* c, int n) {
  __shared__ T left[16 * Tile][16], right[16][16 * Tile];
  T sums[Tile][Tile] = {};
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * 16 * Tile + y, column = blockIdx.x * 16 * Tile + x;
  for (int start = 0; start < n; start += 16) {
    for (int i = 0; i < Tile; ++i) {
      left[16 * i + y][x] = a[(row + 16 * i) * n + start + x];
      right[y][16 * i + x] = b[(start + y) * n + column + 16 * i];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; ++k)
      for (int i = 0; i < Tile; ++i)
        for (int j = 0; j < Tile; ++j) sums[i][j] += left[16 * i + y][k] * right[k][16 * j + x];
    __syncthreads();
  }
  for (int i = 0; i < Tile; ++i)
    for (int j = 0; j < Tile; ++j) c[(row + 16 * i) * n + column + 16 * j] = sums[i][j] + SALT;
}

template <class T, int Tile>
static void launch(const T* a, const T* b, T* c, int n) {
  product_NUMBER<T, Tile><<<dim3(n / 16 / Tile, n / 16 / Tile), dim3(16, 16)>>>(a, b, c, n);
}

template <class T>
static void choose(const void* a, const void* b, void* c, int n) {
  (n % 128 == 0 ? launch<T, 8> : n % 64 == 0 ? launch<T, 4> : launch<T, 1>)(
      static_cast<const T*>(a), static_cast<const T*>(b), static_cast<T*>(c), n);
}

extern "C" void run_NUMBER(const void* a, const void* b, void* c, int n, bool is_float) {
  (is_float ? choose<float> : choose<int>)(a, b, c, n);
}

#ifdef PK_TARGET
void op_NUMBER(pk::In<void, 2> a, pk::In<void, 2> b, pk::Out<void, 2> c) {
  run_NUMBER(a.data(), b.data(), c.data(), c.shape(0), c.dtype() == pk::dtype_of<float>);
}
PK_EXPORT(op_NUMBER, "a", "b", "c");
#endif
"""

Build = Callable[[Path, Sequence[Path], Sequence[str]], None]


def run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def timed(step: Callable[..., object], *arguments: object) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) + time.process_time()

    before = used()
    step(*arguments)
    return used() - before


def write_source(folder: Path, number: int, salt: int = 0) -> Path:
    path = folder / f"product_{number}.cu"
    path.write_text(SOURCE.replace("NUMBER", str(number)).replace("SALT", str(salt)))
    return path


def configure(folder: Path, sources: Sequence[Path], targets: Sequence[str], *more: str) -> None:
    files = " ".join(f'"{source}"' for source in sources)
    script = f"""cmake_minimum_required(VERSION 3.25)
project(products CXX)
find_package(polykern REQUIRED)
polykern_add_library(products SOURCES {files} TARGETS {" ".join([*targets, *more])})
"""
    lists = folder / "CMakeLists.txt"
    folder.mkdir(exist_ok=True)
    if not lists.exists() or lists.read_text() != script:
        lists.write_text(script)
        found = [f"-Dpolykern_DIR={polykern.cmake_dir()}", f"-DPOLYKERN_PYTHON={sys.executable}"]
        run("cmake", "-GNinja", "-S", folder, "-B", folder / "build", *found)


def ours(folder: Path, sources: Sequence[Path], targets: Sequence[str], *more: str) -> None:
    configure(folder, sources, targets, *more)
    run("ninja", "-C", folder / "build", "-j1")


def plain(folder: Path, sources: Sequence[Path], targets: Sequence[str]) -> None:
    """One library per vendor, from one compile per source for all of that vendor's targets."""
    host = toolchain.find_host(targets)
    cuda, hip = toolchain.find_cuda(targets), toolchain.find_hip(targets)
    nvcc: list[object] = [cuda.nvcc, "-ccbin", host.cxx, "-Xcompiler=-fPIC"]
    clang: list[object] = [hip.clang, *hip.flags, "-fPIC", "-xhip", "-include", "hip/hip_runtime.h"]
    for target in map(lookup, targets):
        if target.platform == "cuda":
            nvcc.append(f"-gencode=arch=compute_{target.sm},code={target.name}")
        else:
            clang += hip.target_flags(target)
    lines = []
    cudart = shlex.quote(str(cuda.library_dir / "libcudart_static.a"))
    for name, compiler, runtime in (("cuda", nvcc, cudart), ("hip", clang, "")):
        command = shlex.join(map(str, compiler))
        objects = [f"{source.stem}.{name}.o" for source in sources]
        lines += [f"rule {name}", f"  command = ccache {command} -O3 -c $in -o $out"]
        lines += [f"rule link_{name}", f"  command = {host.cxx} -shared $in {runtime} -o $out"]
        lines += [f"build {o}: {name} {source}" for o, source in zip(objects, sources, strict=True)]
        lines += [f"build lib{name}.so: link_{name} {' '.join(objects)}"]
    (folder / "build").mkdir(parents=True, exist_ok=True)
    (folder / "build/build.ninja").write_text("\n".join(lines) + "\n")
    run("ninja", "-C", folder / "build", "-j1")


def written(folder: Path) -> set[tuple[Path, int]]:
    return {(path, path.stat().st_mtime_ns) for path in folder.rglob("product_*.o")}


def series(build: Build, folder: Path, count: int) -> None:
    def measure(case: str, targets: Sequence[str]) -> None:
        before = written(folder)
        seconds = timed(build, folder, sources, targets)
        changed = {path for path, _ in written(folder) - before}
        old = changed & {path for path, _ in before}
        objects = f"{len(changed - old)} new objects, {len(old)} rewritten"
        print(f"{build.__name__}: {case}: {seconds:.1f} s, {objects}", flush=True)

    sources = [write_source(folder.parent, number) for number in range(count)]
    time.sleep(2)  # ccache does not trust a file that is brand new.
    measure("cold", TARGETS)
    weigh(folder)
    shutil.rmtree(folder)
    measure("cached, in an empty folder", TARGETS)
    measure("nothing changed", TARGETS)
    write_source(folder.parent, 0, salt=1)
    measure("one source changed", TARGETS)
    measure(f"{ADDED} added", [*TARGETS, ADDED])


def weigh(folder: Path) -> None:
    for library in sorted(folder.glob("build/lib*.so")):
        run("strip", library, "-o", stripped := folder / "stripped")
        print(f"{library.name}: {stripped.stat().st_size / 1e6:.2f} MB stripped", flush=True)


def compare(root: Path, count: int) -> None:
    os.environ["CCACHE_DIR"] = str(root / "ccache")
    for language in ("CXX", "CUDA", "HIP"):
        os.environ[f"CMAKE_{language}_COMPILER_LAUNCHER"] = "ccache"
    for build in (ours, plain):
        series(build, root / build.__name__, count)
    sources = [write_source(root, number) for number in range(count)]
    shutil.rmtree(root / "ours")  # The cache serves the same folder.
    ours(root / "ours", sources, TARGETS, "PER_TARGET")
    weigh(root / "ours")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=8)
    count = parser.parse_args().sources
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder), count)


if __name__ == "__main__":
    main()
