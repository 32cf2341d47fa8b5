"""The manual: its snippets run, its links lead somewhere, and its reference pages are the package's."""

import re
import runpy
import subprocess

import pytest
from launch import ENVIRONMENT, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {page: re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S) for page in PAGES}


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCKS[page]], ids=lambda page: page.name)
def test_snippets_run(page, tmp_path):
    for name in ("scripts", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    for language, text in BLOCKS[page]:
        if language == "toml":
            (tmp_path / text.split()[1]).write_text(text, "utf-8")  # its first line names it
            continue
        text = text.replace("scripts/run pytest", "scripts/run pytest --version")
        command = ["timeout", "200", *(["bash", "-ec"] if language == "sh" else ["python", "-c"]), text]
        done = subprocess.run(
            command, cwd=tmp_path, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, text + done.stdout + done.stderr
        assert "options you set that were not used" not in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        assert (target := page.parent / (path or page.name)).exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name, entry", [("options.md", "`-riesz_omega "), ("reference.md", "| `tolerance` |")])
def test_the_pages_from_the_source_are_current(name, entry):
    page = ROOT / "docs" / name
    text = runpy.run_path(ROOT / "scripts/write_pages.py")["PAGES"][page]()
    assert text == page.read_text("utf-8")
    assert entry in text
