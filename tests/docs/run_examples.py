"""Runs the examples of Markdown pages against a real daemon.

A fenced block is run when its opening line is "```sh test" or "```python test". A block opened by "```text output"
right after it is what it must print: white space is ignored, and "..." stands for anything. Each page gets a new
daemon, which takes the place of localhost:8080, and an empty folder that its blocks share, in order.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests" / "support"))

from daemon_process import PATIENCE_S, running_daemon  # noqa: E402

FENCE = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


class Example(NamedTuple):
    line: int
    language: str
    code: str
    output: str


def find_examples(text):
    blocks = list(FENCE.finditer(text))
    for block, following in zip(blocks, [*blocks[1:], None]):
        language, *marks = block[2].split() or [""]
        if "test" in marks:
            code = re.sub(f"(?m)^{block[1]}", "", block[3])
            output = following[3] if following and "output" in following[2].split() else "..."
            yield Example(text.count("\n", 0, block.start()) + 1, language, code, output)


def matches(printed, expected):
    pattern = ".*".join(re.escape("".join(piece.split())) for piece in expected.split("..."))
    return re.fullmatch(pattern, "".join(printed.split())) is not None


def example_environment():
    """Examples find this Python, the built programs and the Python client first."""
    programs = Path(os.environ.get("TEST_DAEMON") or ROOT / "build" / "matmuld").resolve().parent
    path = os.pathsep.join([str(Path(sys.executable).parent), str(programs), os.environ["PATH"]])
    return {**os.environ, "PATH": path, "PYTHONPATH": str(ROOT / "client" / "python"), "no_proxy": "127.0.0.1"}


def run_example(example, address, folder):
    """What went wrong, or None."""
    code = re.sub(r"(localhost|127\.0\.0\.1):8080", address, example.code)
    env = {**example_environment(), "MATMULD_URL": f"http://{address}", "PYTHONDONTWRITEBYTECODE": "1"}
    ran = subprocess.run(
        [*INTERPRETERS[example.language], code],
        cwd=folder,
        env=env,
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
    examples = list(find_examples(Path(page).read_text(encoding="utf-8")))
    if not examples:
        return 0, 0
    with running_daemon() as address, tempfile.TemporaryDirectory() as folder:
        for passed, example in enumerate(examples):
            problem = run_example(example, address, folder)
            if problem:
                print(f"FAIL {page}:{example.line}: {problem}")
                return passed, 1
    print(f"ok   {page} ({len(examples)} examples)")
    return len(examples), 0


def main():
    counts = [run_page(page) for page in sys.argv[1:]]
    passed, failed = (sum(count[i] for count in counts) for i in range(2))
    print(f"{passed} passed, {failed} failed")
    sys.exit(failed > 0 or passed == 0)


if __name__ == "__main__":
    main()
