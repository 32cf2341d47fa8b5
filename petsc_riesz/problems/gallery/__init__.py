"""Problems that ship with the package. The first line of each file describes it."""

from pathlib import Path

FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"), key=lambda path: path.stem)}


def description(name: str) -> str:
    return FILES[name].read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
