"""The manual's code blocks run, and its links resolve.

Each page runs in its own empty directory, in page order:

- A block that starts with `# file: name` is written to that file.
- A `python` block is executed.
- The `mmab` and `python` commands of an `sh` block run at the sizes in SIZE_LIMITS. They must exit with status 0,
  unless a comment such as `# exit status 1` follows the command.
- The commands of a `console` block do not run, but their `mmab` options must parse and their scripts must exist.
"""

import importlib.util
import inspect
import itertools
import os
import re
import shlex
import subprocess
import sys
import types
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from typer.main import get_command
from typer.testing import CliRunner

import mmab_env
from mmab_env.agents.prior_knowledge import BASIC_INPUTS, PRIOR_KNOWLEDGE
from mmab_env.cli.main import app, walk_commands
from mmab_env.envs.single_agent_env import SingleAgentEnv, SingleAgentVectorEnv

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
# A larger value is reduced to the limit. An option that the program has and the command omits is set to the limit.
SIZE_LIMITS = {
    "--horizon": 10_000,
    "--start": 1000,
    "--runs": 3,
    "--workers": 1,
    "--exchanges": 100,
    "--instances": 50,
    "--trials": 1000,
    "--frames": 4096,
    "--steps": 4096,
    "--timesteps": 4096,
    "--updates": 2,
    "--scale": 0.01,
}
# These keep their defaults, which are small.
NEVER_ADDED = {"--horizon", "--start"}
# `mmab bench` has no --horizon, so the other built-in suites are replaced by this one.
SMALLEST_SUITE = "quick"
BUILT_IN_SUITES = {path.stem for path in ROOT.glob("mmab_env/bench/suites/*.toml")}
# `python -m` with one of these installs or tests the project.
DEVELOPMENT_TOOLS = {"build", "mypy", "pip", "pytest", "ruff", "sphinx", "venv"}


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def parse_page(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def get_code_blocks(page, *languages):
    return [token for token in parse_page(page) if token.type == "fence" and (not languages or token.info in languages)]


def parse_commands(block):
    """Yield the arguments and expected exit status of each `mmab` or `python` command in a shell block."""
    for line in block.content.replace("\\\n", " ").splitlines():
        if block.info == "console" and not line.startswith("$ "):
            continue
        status = re.search(r"#.*\bexit status (\d+)", line)
        lexer = shlex.shlex(line.removeprefix("$ "), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for _, group in itertools.groupby(lexer, lambda word: word in {"&&", ";", "|", "&"}):
            words = itertools.takewhile(lambda word: word not in {">", ">>"}, group)
            match list(itertools.dropwhile(re.compile(r"\w+=").match, words)):
                case [program, *arguments] if name := re.fullmatch(r"(?:.*/)?(mmab|python)[\d.]*", program):
                    command = [name[1], *arguments]
                    if command[:3] == ["python", "-m", "mmab_env"]:
                        command[:3] = ["mmab"]
                    if not (command[1:2] == ["-m"] and command[2] in DEVELOPMENT_TOOLS):
                        yield command, int(status[1]) if status else 0


def find_script(command):
    """Return the source file of a `python` command: a file of the page, a file of the repository, or a module."""
    if command[1] != "-m":
        return Path(command[1]) if Path(command[1]).exists() else ROOT / command[1]
    spec = importlib.util.find_spec(command[2])
    if spec.submodule_search_locations:
        spec = importlib.util.find_spec(f"{command[2]}.__main__")
    return Path(spec.origin)


def parse_mmab_options(arguments):
    """Parse an `mmab` command without running it, and return the names of its subcommand's options."""
    root, invoked = get_command(app), []
    for command in walk_commands(root):
        command.callback = lambda command=command, **_: invoked.append(command)
    root.main(arguments, standalone_mode=False)
    # --help and --version invoke nothing.
    if "--help" in arguments or not invoked:
        return set()
    return {name for parameter in invoked[-1].params for name in parameter.opts}


def shrink_command(command, supported_options):
    words = [part for word in command for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for option, limit in SIZE_LIMITS.items():
        if option in words:
            index = words.index(option) + 1
            if not 0 <= float(words[index]) <= limit:
                words[index] = str(limit)
        elif option in supported_options - NEVER_ADDED:
            words += [option, str(limit)]
    if words[:2] == ["mmab", "bench"] and words[2] in BUILT_IN_SUITES:
        words[2] = SMALLEST_SUITE
    return words


def run_command(command):
    """Run `command` at a small size, and return its exit status and output."""
    if command[0] == "mmab":
        assert "--scheduler" not in command, "a command that needs a cluster belongs in a console block"
        arguments = shrink_command(command, parse_mmab_options(command[1:]))[1:]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return result.exit_code, result.output
    if command[1] != "-c":
        script = find_script(command)
        command = shrink_command(command, set(re.findall(r'add_argument\(\s*"(--[\w-]+)"', script.read_text("utf-8"))))
        if command[1] != "-m":
            command[1] = str(script)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    process = subprocess.run([sys.executable, *command[1:]], env=environment, capture_output=True, text=True)
    return process.returncode, process.stdout + process.stderr


def write_named_file(block):
    if header := re.match(r"# file: (\S+)", block.content):
        path = Path(header[1])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block.content, encoding="utf-8")
        importlib.invalidate_caches()


def run_page(page, namespace):
    for block in get_code_blocks(page):
        write_named_file(block)
        if block.info == "python":
            # The padding makes tracebacks and inspect.getsource point at the page's own lines.
            exec(compile("\n" * (block.map[0] + 1) + block.content, str(page), "exec"), namespace)
        elif block.info in {"sh", "bash"}:
            for command, expected_status in parse_commands(block):
                status, output = run_command(command)
                assert status == expected_status, f"{shlex.join(command)}\n{output}"


def check_console_blocks(page):
    for block in get_code_blocks(page):
        write_named_file(block)
        for command, _ in parse_commands(block) if block.info == "console" else ():
            if command[0] == "mmab":
                parse_mmab_options(command[1:])
            elif command[1] != "-c":
                assert find_script(command).is_file(), shlex.join(command)


def get_link_targets(page):
    tokens = [child for token in parse_page(page) for child in token.children or ()]
    targets = [
        token.attrs.get("href") or token.attrs["src"] for token in tokens if token.type in {"link_open", "image"}
    ]
    return [url for url in map(urlsplit, targets) if not url.scheme]


def get_heading_anchors(page):
    headings = [text for tag, text in itertools.pairwise(parse_page(page)) if tag.type == "heading_open"]
    titles = ["".join(child.content for child in heading.children) for heading in headings]
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def find_broken_links(page):
    for url in get_link_targets(page):
        path = page.parent / unquote(url.path) if url.path else page
        if not path.exists() or (url.fragment and unquote(url.fragment) not in get_heading_anchors(path)):
            yield url.geturl()


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    """The globals of a page's Python blocks, in an empty and importable working directory."""
    module = types.ModuleType("manual_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield vars(module)
    # Two pages may each define a module with the same name.
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if get_code_blocks(page, "python", "sh", "bash")], ids=get_page_id
)
def test_code_blocks_run_in_order(page, namespace):
    run_page(page, namespace)


@pytest.mark.parametrize("page", [page for page in PAGES if get_code_blocks(page, "console")], ids=get_page_id)
@pytest.mark.usefixtures("namespace")
def test_console_commands_are_valid(page):
    check_console_blocks(page)


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_and_headings_exist(page):
    assert list(find_broken_links(page)) == []


def test_readme_links_the_top_level_pages():
    linked = {ROOT / url.path for url in get_link_targets(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - linked == set()


def read_code_words(*page_names):
    """Return the identifiers in the inline code of some reference pages."""
    tokens = [token for name in page_names for token in parse_page(ROOT / "docs/reference" / name)]
    spans = [child.content for token in tokens for child in token.children or () if child.type == "code_inline"]
    return set(re.findall(r"\w+", " ".join(spans)))


@pytest.mark.parametrize(
    ("page_name", "entry_points"),
    [
        ("environments.md", [mmab_env.parallel_env, mmab_env.env, mmab_env.vector_env]),
        ("environments.md", [SingleAgentEnv, SingleAgentVectorEnv]),
        ("simulation.md", [mmab_env.simulate, mmab_env.make_team, mmab_env.Result]),
    ],
)
def test_reference_names_every_keyword(page_name, entry_points):
    keywords = {name for entry_point in entry_points for name in inspect.signature(entry_point).parameters}
    assert keywords - read_code_words("game.md", page_name) == set()


def test_reference_names_every_injected_parameter():
    assert {*BASIC_INPUTS, *PRIOR_KNOWLEDGE} - read_code_words("agent-interface.md") == set()


def test_blocks_share_a_directory_and_commands_shrink(namespace, tmp_path):
    page = tmp_path / "page.md"
    page.write_text("""
```python
# file: script.py
import argparse, pathlib
if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", default="1000")
    parser.add_argument("--frames")
    pathlib.Path("sizes.txt").write_text("{runs} {frames}".format(**vars(parser.parse_args())))
```
```sh
cd . && OMP_NUM_THREADS=1 python script.py \\
    --frames=1e9 > log.txt  # a comment
python -c 'raise SystemExit(3)'  # exit status 3
```
```python
sizes = pathlib.Path("sizes.txt").read_text()
```
""")
    run_page(page, namespace)
    assert namespace["sizes"] == "3 4096"


@pytest.mark.parametrize(
    ("language", "line", "message"),
    [
        ("python", "1 / 0", "division by zero"),
        ("sh", "mmab agents nobody", "unknown agent"),
        ("sh", "python -c 'raise SystemExit(3)'", "SystemExit"),
        ("console", "$ mmab channel link --means 0.9,0.5 --bogus", "--bogus"),
        ("console", "$ python examples/missing.py", "missing.py"),
    ],
)
def test_faulty_block_is_detected(namespace, tmp_path, language, line, message):
    page = tmp_path / "page.md"
    page.write_text(f"```{language}\n{line}\n```\n")
    with pytest.raises(Exception, match=message):
        check_console_blocks(page) if language == "console" else run_page(page, namespace)


def test_broken_link_is_detected(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `run` command\n[a](#the-run-command) [b](page.md#other) ![c](missing.png)")
    assert list(find_broken_links(page)) == ["page.md#other", "missing.png"]
