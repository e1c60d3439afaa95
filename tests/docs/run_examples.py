"""Runs the examples of Markdown pages against a real daemon.

A fenced block is run when its opening line is "```sh test" or "```python test". A block opened by "```text output"
right after it is what it must print: white space is ignored, and "..." stands for anything. One opened by
"```c file=NAME" is saved for later blocks to use. Each page gets an empty folder that its blocks share, in order, and
new daemons, which take the places of localhost:8080 and of the ports up to 8089 that it names. Saving
matmuld.ini starts one with those settings, on loopback, which takes the place of gpu.example.com:8443.

A block that calls the daemon and is not run is a failure, unless it installs or starts a daemon of its own.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests" / "support"))

from daemon_process import PATIENCE_S, daemon_process, running_daemon  # noqa: E402

FENCE = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
ADDRESS = re.compile(r"(?:localhost|127\.0\.0\.1|gpu\.example\.com):(808\d|8443)")
CALLS_DAEMON = re.compile(r"curl .*:808\d|^(\S*/)?matmul |^(from|import) matmuld|<matmul\.h>", re.MULTILINE)
STARTS_DAEMON = re.compile(r"^(sudo )?(\S*/)?(make|apt|systemctl|docker|kubectl|matmuld)\b", re.MULTILINE)


class Example(NamedTuple):
    line: int
    language: str
    code: str
    output: str
    file_name: str


def find_examples(text):
    blocks = list(FENCE.finditer(text))
    for block, following in zip(blocks, [*blocks[1:], None]):
        language, *marks = block[2].split() or [""]
        file_name = "".join(mark.removeprefix("file=") for mark in marks if mark.startswith("file="))
        if "test" in marks or file_name:
            code = re.sub(f"(?m)^{block[1]}", "", block[3])
            output = following[3] if following and "output" in following[2].split() else "..."
            yield Example(text.count("\n", 0, block.start()) + 1, language, code, output, file_name)


def find_forgotten(text):
    """The lines of blocks that could be run, and are not."""
    run_lines = {example.line for example in find_examples(text)}
    for block in FENCE.finditer(text):
        line, code = text.count("\n", 0, block.start()) + 1, textwrap.dedent(block[3])
        is_code = not block[2].startswith("text")
        if is_code and line not in run_lines and CALLS_DAEMON.search(code) and not STARTS_DAEMON.search(code):
            yield line


def matches(printed, expected):
    pattern = ".*".join(re.escape("".join(piece.split())) for piece in expected.split("..."))
    return re.fullmatch(pattern, "".join(printed.split())) is not None


def example_environment(address):
    """Examples find this Python, the built programs, libmatmul and the Python client first."""
    built = str(Path(os.environ.get("TEST_DAEMON") or ROOT / "build" / "matmuld").resolve().parent)
    first = {
        "PATH": [str(Path(sys.executable).parent), built],
        "PYTHONPATH": [str(ROOT / "client" / "python")],
        "CPATH": [str(ROOT / "client")],
        **{name: [built] for name in ("PKG_CONFIG_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH")},
    }
    paths = {name: os.pathsep.join(filter(None, [*folders, os.environ.get(name)])) for name, folders in first.items()}
    return {
        **os.environ,
        **paths,
        "MATMUL_URL": f"http://{address}",
        "no_proxy": "127.0.0.1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def run_example(example, addresses, folder):
    """What went wrong, or None."""
    code = ADDRESS.sub(lambda found: addresses[found[1]], example.code)
    if example.file_name:
        Path(folder, example.file_name).write_text(code, encoding="utf-8")
        return None
    ran = subprocess.run(
        [*INTERPRETERS[example.language], code],
        cwd=folder,
        env=example_environment(addresses["8080"]),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=PATIENCE_S,
    )
    if ran.returncode != 0:
        return f"it exited with {ran.returncode}:\n{ran.stdout}{ran.stderr}"
    # curl exits with 0 on an HTTP error unless told otherwise.
    is_unexpected_error = "urn:matmuld:error" in ran.stdout and example.output == "..."
    if is_unexpected_error or not matches(ran.stdout, example.output):
        return f"it printed:\n{ran.stdout}\nand the page says:\n{example.output}"
    return None


def run_page(page):
    """The numbers of examples that passed and that failed."""
    text = Path(page).read_text(encoding="utf-8")
    examples, forgotten = list(find_examples(text)), list(find_forgotten(text))
    for line in forgotten:
        print(f'FAIL {page}:{line}: this block calls the daemon, but its opening line lacks "test"')
    if forgotten or not examples:
        return 0, len(forgotten)
    ports = {"8080", *(port for example in examples for port in ADDRESS.findall(example.code))}
    with contextlib.ExitStack() as daemons, tempfile.TemporaryDirectory() as folder:
        addresses = {port: daemons.enter_context(running_daemon()) for port in ports - {"8443"}}
        for passed, example in enumerate(examples):
            problem = run_example(example, addresses, folder)
            if problem:
                print(f"FAIL {page}:{example.line}: {problem}")
                return passed, 1
            if example.file_name == "matmuld.ini":
                _, addresses["8443"] = daemons.enter_context(daemon_process("--config", "matmuld.ini", folder=folder))
    print(f"ok   {page} ({len(examples)} examples)")
    return len(examples), 0


def main():
    counts = [run_page(page) for page in sys.argv[1:]]
    passed, failed = (sum(count[i] for count in counts) for i in range(2))
    print(f"{passed} passed, {failed} failed")
    sys.exit(failed > 0 or passed == 0)


if __name__ == "__main__":
    main()
