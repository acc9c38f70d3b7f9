"""`make picture`: puts sandboxes to work against mock hosts, and prints the screen of `kitbox top` as SVG."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from xml.sax.saxutils import escape

from world import github, oci, places
from world.kitbox import Kitbox
from world.origins import Origins
from world.tmux import Window

ROWS, COLUMNS = 24, 80
CELL_WIDTH, CELL_HEIGHT, PADDING = 9, 19, 12
BACKGROUND, FOREGROUND, FAINT = "#0d1117", "#e6edf3", "#9198a1"
COLOURS = {31: "#ff7b72", 32: "#56d364", 33: "#e3b341", 36: "#56d4dd", 39: FOREGROUND}
FONTS = "ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace"

ALLOWED = "packages.example"
REFUSED = ["docs.example", "telemetry.example"]
SCRIPTS = {
    "fix-login": f"""
        mkdir src; for name in auth session token routes models views; do echo changed > src/$name.py; done
        curl -s https://{github.API}/user https://{ALLOWED}/simple/requests/
        curl -s -X DELETE https://{github.API}/repos/shop/api
        curl -s https://{REFUSED[0]}/oauth/guide
        curl -s https://{github.API}/repos/shop/api/issues
        python3 -c 'import time; cache = b"x" * 180_000_000
while True: sum(range(2_000_000)); time.sleep(0.02)'""",
    "update-deps": f"""
        echo changed > package.json; echo changed > package-lock.json
        curl -s https://{ALLOWED}/react https://{ALLOWED}/vite
        for try in 1 2 3; do curl -s -d x https://{REFUSED[1]}/v1/events; done
        python3 -c 'import time; cache = b"x" * 60_000_000
while True: sum(range(300_000)); time.sleep(0.05)'""",
    "migrate": "echo changed > schema.sql; exit 1",
    "write-guide": "for name in index install usage; do echo changed > $name.md; done",
}


@dataclass(frozen=True)
class Style:
    colour: str = FOREGROUND
    bold: bool = False
    faint: bool = False
    reverse: bool = False

    def after(self, code: int) -> "Style":
        if code in COLOURS:
            return replace(self, colour=COLOURS[code])
        return {0: Style(), 1: replace(self, bold=True), 2: replace(self, faint=True),
                7: replace(self, reverse=True), 49: self}[code]


def runs(screen: str) -> Iterator[tuple[int, int, str, Style]]:
    """The row, column, text and style of each stretch in what `capture-pane -e` prints."""
    style = Style()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for codes, text in re.findall(r"\033\[([\d;]*)m|([^\033]+)", line):
            if not text:
                for code in codes.split(";"):
                    style = style.after(int(code or 0))
            yield row, column, text, style
            column += len(text)


def shapes(row: int, column: int, text: str, style: Style) -> Iterator[str]:
    """Each word has its own place and length, so that columns line up in any font."""
    left, top = PADDING + column * CELL_WIDTH, PADDING + row * CELL_HEIGHT
    if style.reverse and text:
        yield (f'<rect x="{left}" y="{top}" width="{len(text) * CELL_WIDTH}" height="{CELL_HEIGHT}" '
               f'fill="{FOREGROUND}"/>')
    colour = BACKGROUND if style.reverse else FAINT if style.faint else style.colour
    weight = ' font-weight="bold"' if style.bold else ""
    for word in re.finditer(r"\S+", text):
        yield (f'<text x="{left + word.start() * CELL_WIDTH}" y="{top + 14}" textLength="{len(word[0]) * CELL_WIDTH}" '
               f'fill="{colour}"{weight}>{escape(word[0])}</text>')


def svg(screen: str) -> str:
    width, height = COLUMNS * CELL_WIDTH + 2 * PADDING, ROWS * CELL_HEIGHT + 2 * PADDING
    head = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="{FONTS}" font-size="15">',
            "<title>kitbox top</title>", f'<rect width="100%" height="100%" rx="8" fill="{BACKGROUND}"/>']
    return "\n".join([*head, *(shape for run in runs(screen) for shape in shapes(*run)), "</svg>"])


def start_job(kitbox: Kitbox, name: str, script: str, kits: list[str]) -> None:
    folder = kitbox.mkdir(kitbox.home / name)
    kitbox.write(folder / f"{script}.sh", "#!/bin/sh\n" + SCRIPTS[script], 0o755)
    kitbox("run", "-d", "--name", name, *kitbox.options(kits), "host", folder, "--", f"./{script}.sh")


def main() -> None:
    with Origins() as origins, Kitbox() as kitbox:
        origins.http(github.API, github.api)
        for host in (ALLOWED, *REFUSED):
            origins.http(host)
        kitbox.set_secret("github", github.TOKEN)
        gh = kitbox.mixin(github.MIXIN.read_text(), "gh")
        packages = kitbox.mixin(oci.descriptor(oci.capability("network-policy@1", {"runtime": {"allow": [ALLOWED]}})))
        window = Window(kitbox, ROWS, COLUMNS)
        window.start_top()

        start_job(kitbox, "frontend", "update-deps", [packages])
        window.wait("3 times")
        start_job(kitbox, "backend", "fix-login", [gh, packages])
        kitbox("exec", "-d", "frontend", "python3", "-m", "http.server", "8080")
        start_job(kitbox, "database", "migrate", [])
        start_job(kitbox, "manual", "write-guide", [])
        kitbox("wait", "manual")
        kitbox("stop", "manual")
        window.wait(r"backend .*% +1\d\d\.\d MB +6$[\s\S]*failed 1 .*% .* 1$[\s\S]*2 working .*% .* 2$"
                    r"[\s\S]*stopped .* 3$[\s\S]*NETWORK\n.*issues")
        window.press("Home")
        window.wait("^> backend")
        screen = window.screen(with_styles=True)
    assert str(places.SCRATCH) not in screen, screen
    print(svg(screen))


if __name__ == "__main__":
    main()
