"""The manual: its samples run, its links resolve, and what it quotes is in the product.

The tutorial's wheels and its first install are left to test_release.py and test_install.py.
"""

import doctest
import importlib.metadata
import json
import os
import re
import shlex
import sysconfig
import venv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import polykern
from polykern.build.request import parse_request
from polykern.cli import COMMANDS, main
from polykern.targets import known_targets, lookup
from support import ROOT, run

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "kernels/README.md", *sorted(DOCS.glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
# Unoptimised builds for the cpu target, whatever this machine has.
ENVIRONMENT = {
    "CMAKE_BUILD_TYPE": "None",
    "SKBUILD_CMAKE_BUILD_TYPE": "None",
    "CXXFLAGS": "-O0",
    "CUDA_VISIBLE_DEVICES": "",
    "HIP_VISIBLE_DEVICES": "",
    "PIP_NO_INDEX": "1",
    "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
}


class Block(NamedTuple):
    language: str
    code: str


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def section(name, heading):
    return re.search(rf"^## {re.escape(heading)}\n(.*?)(?=^## |\Z)", page(name), re.M | re.S)[1]


def blocks(text, language=None):
    return [Block(*found) for found in FENCE.findall(text) if language in (None, found[0])]


def rows(text):
    """The cells of every table, without its head."""
    bodies = re.findall(r"^\|---.*\n((?:\|.*\n)+)", text, re.M)
    lines = "".join(bodies).splitlines()
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def spans(text):
    return re.findall(r"`([^`]+)`", text)


class Reader:
    """Follows a page. A block that starts with a file's name is saved, and any other is run."""

    def __init__(self, folder, **variables):
        self.folder, self.names = folder, {}
        self.variables = ENVIRONMENT | {"POLYKERN_CACHE_DIR": str(folder / "cache")} | variables

    def follow(self, *steps):
        for language, code in steps:
            if file := re.match(r"(?://|#) ([\w/]+\.\w+)\n", code):
                (self.folder / file[1]).write_text(code, encoding="utf-8")
            else:
                with pytest.MonkeyPatch.context() as patch:
                    patch.chdir(self.folder)
                    getattr(self, language)(code)

    def sh(self, code):
        # These scripts would run the Python that installed them, not the one on PATH.
        tools = 'pip() { python -m pip "$@"; }; pytest() { python -m pytest "$@"; }'
        output = run("bash", "-ec", f"{tools}\n{code}\npwd", env=self.variables, cwd=self.folder)
        self.folder = Path(output.splitlines()[-1])

    def python(self, code):
        exec(code, self.names)

    def pycon(self, code):
        test = doctest.DocTestParser().get_doctest(code, self.names, "sample", None, 0)
        assert doctest.DocTestRunner(verbose=False).run(test).failed == 0


ROW_SUMS_OP = """
void row_sums(pk::In<pk::bfloat16, 2> x, pk::Out<float, 1> sums) {
  pk::launch<row_sums_kernel>({.grid = x.shape(0), .block = pk::warp_size},
                              x.data(), sums.data(), x.shape(1));
}
PK_EXPORT(row_sums, "x", "sums");
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The README's build folder. The reference pages' samples join its project, to share it."""
    folder = tmp_path_factory.mktemp("readme")
    kernel, project, commands, _ = blocks(section("../README.md", "A kernel, built and called"))
    samples = [blocks(page(name), "cpp")[0].code for name in ("ops.md", "device.md")]
    (folder / "samples.cu").write_text("".join(samples) + ROW_SUMS_OP)
    (folder / "app.cpp").write_text(blocks(page("cpp.md"), "cpp")[0].code)
    more = "polykern_add_library(samples SOURCES samples.cu)\nadd_executable(app app.cpp)\n"
    more += blocks(page("cpp.md"), "cmake")[0].code
    reader = Reader(folder, POLYKERN_TARGETS="cpu", CMAKE_BUILD_PARALLEL_LEVEL="1")
    reader.follow(kernel, Block("cmake", project.code + more), commands)
    return folder / "build"


def test_the_readme(built):
    [call] = blocks(page("../README.md"), "python")
    Reader(built.parent).follow(call)


def test_the_python_page(built):
    call, trace = blocks(page("python.md"), "python")
    Reader(built).follow(call, trace)


def test_the_cpp_page(built):
    Reader(built).sh("./app")


def test_the_ops_page_and_its_signature_in_the_format_page(built):
    scale = polykern.load(built / "libsamples.so").scale
    x = np.arange(300, dtype=np.float32)
    np.testing.assert_array_equal(scale(x), 2 * x)
    [signature] = blocks(section("format.md", "Notes"))
    assert f"signature={signature.code}".encode() in (built / "libsamples.so").read_bytes()


def test_the_device_page(built):
    x = np.arange(3 * 520, dtype=np.float32).reshape(3, 520) % 101
    bits, sums = (x.view(np.uint32) >> 16).astype(np.uint16), np.empty(3, np.float32)
    lib = polykern.load(built / "libsamples.so")
    lib.row_sums(polykern.Array.wrap(bits).view("bfloat16"), sums)
    np.testing.assert_array_equal(sums, x.sum(axis=1))


def test_the_tutorial(tmp_path):
    # An environment that has this one's packages, so that the tutorial's install stays out of it.
    venv.create(tmp_path / "venv", symlinks=True)
    [site] = tmp_path.glob("venv/lib/*/site-packages")
    (site / "outer.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    )
    reader = Reader(tmp_path, PATH=f"{tmp_path}/venv/bin:{ENVIRONMENT['PATH']}")
    [kernel] = blocks(section("tutorial.md", "Write an op"))
    build, call, mistake = blocks(section("tutorial.md", "Run it on the CPU"))
    reader.follow(kernel, build, call, mistake)

    reader.follow(Block("cpp", kernel.code.replace("i += pk::warp_size", "i += 32")), build)
    with pytest.raises(AssertionError):
        reader.follow(call)
    assert reader.names["target"] == "cpu:wave64"

    reader.follow(kernel, *blocks(section("tutorial.md", "Make a package")))


def test_every_command_line_parses(monkeypatch):
    for name in COMMANDS:
        monkeypatch.setattr(f"polykern.cli.{name}.run", lambda args: 0)
    code = "".join(block.code for file in PAGES for block in blocks(page(file)))
    lines = re.findall(r"^(?:\$ )?polykern (.*)", code, re.M)
    assert {line.split()[0] for line in lines} == set(COMMANDS)
    for line in lines:
        assert main(shlex.split(line, comments=True)) == 0


def test_every_library_declaration_parses():
    code = "".join(block.code for file in PAGES for block in blocks(page(file), "cmake"))
    calls = re.findall(r"polykern_add_library\((.*?)\)", code, re.S)
    assert len(calls) >= 4
    for call in calls:
        polykern.parse_targets(parse_request(*call.split()).targets)


@pytest.mark.parametrize("command", [*COMMANDS, "toolchain install", "toolchain show"])
def test_every_option_is_where_the_commands_page_says(command, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    options = set(re.findall(r"(?:^  |, )(--[\w-]+)", capsys.readouterr().out, re.M))
    start = f"`polykern {command.split()[0]} "
    [row] = [row for row in rows(page("commands.md")) if row[0].startswith(start)]
    name, anchor = re.search(r"\((.*)#(.*)\)", row[2]).groups()
    name = name or "commands.md"
    [heading] = [heading for heading in headings(page(name)) if slug(heading) == anchor]
    assert options - set(re.findall(r"--[\w-]+", section(name, heading))) <= {"--help", "--json"}


def test_the_version_is_the_packages(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"polykern {importlib.metadata.version('polykern')}\n"


def test_the_python_page_names_the_whole_api():
    text = page("python.md")
    words = set(re.findall(r"\w+", " ".join(spans(FENCE.sub("", text)) + FENCE.split(text)[2::3])))
    assert set(polykern.__all__) <= words


def test_the_table_of_targets():
    listed = {}
    for names, _, warps, kib, fp8 in rows(section("targets.md", "The table")):
        for name, warp in zip(spans(names), warps.split(", ") * len(spans(names)), strict=False):
            listed[name] = (int(warp), int(kib) * 1024, fp8.split(",")[0].lower() or "none")
    targets = map(lookup, [*known_targets(), "cpu:wave64"])
    assert listed == {t.name: (t.warp_size, t.shared_bytes, t.fp8) for t in targets}


def test_adding_a_target(tmp_path, monkeypatch):
    [sample] = blocks(section("targets.md", "Adding a target"), "json")
    monkeypatch.setenv("POLYKERN_TARGETS_FILE", str(file := tmp_path / "more-targets.json"))
    file.write_text(sample.code)
    [name] = json.loads(sample.code)
    assert lookup(name).fp8 == "none"
    file.write_text(sample.code.replace("none", "OCP"))  # As the page's table spells it.
    assert lookup(name).fp8 == "ocp"
    file.write_text(f"// Strix Point\n{sample.code}")
    with pytest.raises(polykern.TargetError, match="without comments"):
        lookup(name)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text.encode("utf-16"), "in UTF-8"),
        (lambda text: text.encode("utf-8-sig"), "without a byte-order mark"),
        (lambda text: b"", "has no [build-system]"),
        (lambda text: text.replace("python/demo", "python/old").encode(), "lists 'python/old'"),
    ],
)
def test_a_mistake_in_pyproject_is_named(tmp_path, capsys, edit, cause):
    assert main(["new", str(tmp_path / "demo")]) == 0
    file = tmp_path / "demo/pyproject.toml"
    file.write_bytes(edit(file.read_text(encoding="utf-8")))
    assert main(["wheel", str(file.parent)]) == 1
    assert cause in capsys.readouterr().err


def test_a_list_of_targets_may_come_in_pieces(tmp_path):
    assert main(["new", str(tmp_path / "demo"), "-t", "sm_80", "-t", "gfx90a"]) == 0
    declared = polykern.parse_targets((tmp_path / "demo/targets.txt").read_text())
    assert declared == ["sm_80", "gfx90a", "cpu"]


def headings(text):
    return re.findall(r"^#+ (.*)", FENCE.sub("", text), re.M)


def slug(heading):
    """GitHub's anchor for a heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def links(file):
    prose = re.sub(r"``.+?``|`[^`]*`", "", FENCE.sub("", page(file)))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def test_every_link_resolves():
    broken = []
    for file in PAGES:
        for link in links(file):
            name, _, anchor = link.partition("#")
            target = file.parent / name if name else file
            if not target.exists() or (anchor and anchor not in map(slug, headings(page(target)))):
                broken.append(f"{file.name}: {link}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/(.+?)\)", section("../README.md", "Manual")))
    assert {file.name for file in DOCS.glob("*.md")} <= listed


def test_every_quoted_error_is_in_the_sources():
    patterns = ("python/polykern/**/*.py", "cmake/**/*.cmake", "runtime/**/*.h", "runtime/**/*.cpp")
    files = [file for pattern in (*patterns, "bindings/*") for file in ROOT.glob(pattern)]
    # A long message is written as several literals.
    sources = [re.sub(r'"\s+f?"', "", file.read_text(encoding="utf-8")) for file in files]
    ours = re.search(r"\n## .*(?=## Errors from other tools)", page("troubleshooting.md"), re.S)[0]
    messages = [message for row in rows(ours) for message in spans(row[0])]
    assert len(messages) > 50

    def is_in(source, message):
        return all(part.strip() in source for part in message.split("…"))

    assert [m for m in messages if not any(is_in(source, m) for source in sources)] == []
