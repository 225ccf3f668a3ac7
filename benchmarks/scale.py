"""Times each interface at ten times the usual size. It needs no GPU.

The sizes are 1,000 ops, 200 sources, 12 targets and 50 installed libraries. Times are CPU time.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from build_times import configure, ours, run, timed

import polykern
from polykern import toolchain

TARGETS = "cpu sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120 gfx90a gfx942 gfx950 gfx1100"
OPS, SOURCES, LIBRARIES = 1000, 200, 50

OP = """
__global__ void kernel_NUMBER(const float* x, float* out) { out[threadIdx.x] = x[0] + NUMBER; }
void op_NUMBER(pk::In<float, 1> x, pk::Out<float, 1> out) {
  pk::launch<kernel_NUMBER>({.block = out.size()}, x.data(), out.data());
}
PK_EXPORT(op_NUMBER, "x", "out", pk::doc("Adds NUMBER to the first element of x."));
"""

# Both callers print a line for each step: its name, and its time in microseconds.
PYTHON = """
import sys, time, polykern
x, out = polykern.Array([1.0]), polykern.Array([0.0])
def step(name, body):
    start = time.process_time()
    result = body()
    print(name, (time.process_time() - start) * 1e6)
    return result
paths = sys.argv[1:]
libraries = step("load", lambda: [polykern.load(path) for path in paths])
step("first call", lambda: [library.op_0(x, out) for library in libraries])
library = libraries[0]
names = step("list the ops", lambda: library.ops)
ops = step("call each once", lambda: [op(x, out) or op for op in map(library.__getitem__, names)])
step("call each again", lambda: [op(x, out) for op in ops])
"""
CALLER = r"""
#include <polykern/polykern.h>
#include <cstdio>
#include <ctime>
template <class Body>
void step(const char* name, Body body) {
  const std::clock_t start = std::clock();
  body();
  std::printf("%s %f\n", name, (std::clock() - start) * 1e6 / CLOCKS_PER_SEC);
}
int main(int count, char** paths) {
  const pk::Array x = pk::Array::empty<float>({1}), out = pk::Array::empty<float>({1});
  std::vector<pk::Library> libraries;
  std::vector<std::string> names;
  std::vector<pk::Op> ops;
  step("load", [&] { for (int i = 1; i < count; ++i) libraries.emplace_back(paths[i]); });
  step("first call", [&] { for (auto& library : libraries) library["op_0"](x, out); });
  step("list the ops", [&] { names = libraries[0].ops(); });
  step("call each once", [&] {
    for (auto& name : names) ops.emplace_back(libraries[0][name])(x, out);
  });
  step("call each again", [&] { for (auto& op : ops) op(x, out); });
}
"""


def report(what: str, *command: object) -> None:
    print(f"{what}: {timed(run, *command):.2f} s", flush=True)


def write_sources(folder: Path, count: int, ops_in_each: int) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"ops_{number}.cu" for number in range(count)]
    for number, path in enumerate(paths):
        first = number * ops_in_each
        ops = (OP.replace("NUMBER", str(op)) for op in range(first, first + ops_in_each))
        if not path.exists():
            path.write_text("#include <polykern/kernel.h>\n" + "".join(ops))
    return paths


def library(folder: Path, sources: Sequence[Path], targets: str) -> Path:
    seconds = timed(ours, folder, sources, targets.split())
    print(f"build {folder.name}: {seconds:.1f} s", flush=True)
    return folder / "build/libproducts.so"


def sources(root: Path) -> None:
    """All 2,400 compiles would take hours, so only the cpu's are run."""
    files, folder = write_sources(root / "sources", SOURCES, OPS // SOURCES), root / "configured"
    shutil.rmtree(folder, ignore_errors=True)
    print(f"configure: {timed(configure, folder, files, TARGETS.split()):.2f} s")
    report("configure again", "cmake", folder / "build")
    report("list the work", "ninja", "-C", folder / "build", "-n")
    build = [sys.executable, "-m", "polykern", "build", *files, "-t", "cpu", "-j1"]
    build += ["-o", root / "libmany.so", "--build-dir", root / "command"]
    report("polykern build", *build)
    report("with nothing changed", *build)
    files[0].touch()
    report("with one source changed", *build)


def caller(root: Path) -> Path:
    (folder := root / "caller").mkdir(exist_ok=True)
    (folder / "main.cpp").write_text(CALLER)
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(caller CXX)\nfind_package(polykern)\n"
        "add_executable(caller main.cpp)\ntarget_link_libraries(caller polykern::runtime)\n"
    )
    options = [f"-Dpolykern_DIR={polykern.cmake_dir()}", "-DCMAKE_BUILD_TYPE=Release"]
    options.append(f"-DCMAKE_CXX_COMPILER={toolchain.find_host().cxx}")
    run("cmake", "-GNinja", "-S", folder, "-B", folder / "build", *options)
    run("ninja", "-C", folder / "build", "-j1")
    return folder / "build/caller"


def install(site: Path, built: Path) -> list[Path]:
    """Packages that each hold a copy of a library."""
    paths = [site / f"kernels_{number}/libkernels.so" for number in range(LIBRARIES)]
    for path in paths:
        name = path.parent.name
        for folder in path.parent, (info := site / f"{name}-1.0.dist-info"):
            folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(built, path)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "RECORD").write_text(f"{name}/{path.name},,\n")
    return paths


def calls(program: Sequence[object], cases: dict[str, list[Path]], rounds: int) -> None:
    """Medians over fresh processes, with the cases in turns."""
    times: dict[str, dict[str, list[float]]] = {case: {} for case in cases}
    for _ in range(rounds):
        for case, paths in cases.items():
            for line in run(*program, *paths).splitlines():
                step, _, microseconds = line.rpartition(" ")
                times[case].setdefault(step, []).append(float(microseconds))
    for case, steps in times.items():
        medians = (f"{step} {statistics.median(each) / 1e3:.3f}" for step, each in steps.items())
        print(f"  {case}, ms: {', '.join(medians)}", flush=True)


def libraries(root: Path) -> dict[str, list[Path]]:
    cases = {}
    for ops in (OPS // 10, OPS):
        files = write_sources(root / f"{ops}_ops", ops // 100, 100)
        for targets in ("cpu", TARGETS):
            count = len(targets.split())
            built = library(root / f"{ops}_ops_{count}_targets", files, targets)
            cases[f"{ops} ops, {count} targets"] = [built]
    usual = cases[f"{OPS // 10} ops, 12 targets"][0]
    return cases | {f"{LIBRARIES} libraries": install(root / "site", usual)}


def loading(root: Path) -> None:
    cases = libraries(root)
    for name, program in ("Python", [sys.executable, "-c", PYTHON]), ("C++", [caller(root)]):
        print(name)
        calls(program, cases, rounds=21)


def commands(root: Path) -> None:
    command = [sys.executable, "-m", "polykern"]
    *_, [large], _ = libraries(root).values()
    for name, path in (f"{OPS} ops", large), (f"{LIBRARIES} libraries", root / "site"):
        for words in ("inspect", "inspect --json", "inspect --kernels", "audit"):
            report(f"{words}, {name}", *command, *words.split(), path)
    report("doctor", *command, "doctor", "--site", root / "site", "--device", "sm_90,gfx942")


PARTS = {part.__name__: part for part in (sources, loading, commands)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--folder", type=Path, help="keep the builds here, for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as spare:
        for name in [args.only] if args.only else PARTS:
            PARTS[name]((args.folder or Path(spare)).absolute())


if __name__ == "__main__":
    main()
