"""Run `torch-migrate --diff` on the example in a terminal, and draw what it shows as docs/diff.svg."""

import contextlib
import io
import os
import pty
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

ROOT = Path(__file__).resolve().parents[1]
ARGUMENTS = ["--diff", "."]
COLUMNS = 90
THEME = TerminalTheme(
    background=(22, 27, 34),
    foreground=(220, 226, 233),
    normal=[
        (0, 0, 0),
        (255, 133, 125),
        (110, 220, 130),
        (225, 180, 80),
        (110, 170, 255),
        (200, 150, 255),
        (90, 200, 215),
        (255, 255, 255),
    ],
)

# rich's own frame loads a web font.
FRAME = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">
<style>
text {{ font: {char_height}px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}{matrix}</g>
</svg>
"""


def terminal_output(folder: Path) -> str:
    screen, terminal = pty.openpty()
    environment = {"TERM": "xterm-256color", "COLUMNS": str(COLUMNS)}
    command = [sys.executable, "-m", "torch_migrate", *ARGUMENTS]
    output = b""
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux signals that the other end is closed
            while chunk := os.read(screen, 4096):
                output += chunk
    if process.returncode != 1:
        sys.exit(f"torch-migrate found nothing to change, or failed:\n{output.decode()}")
    return output.decode().replace("\r\n", "\n").rstrip()


def main() -> None:
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text(f"$ torch-migrate {' '.join(ARGUMENTS)}", style="bold"))
    console.print(Text.from_ansi(terminal_output(ROOT / "corpus" / "examples" / "classifier")))
    picture = console.export_svg(title="", theme=THEME, code_format=FRAME, unique_id="diff")
    (ROOT / "docs" / "diff.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
