"""The README's spec builds, its example runs, and the docs' links lead somewhere."""

import re
from pathlib import Path

from subtile.spec import load_spec

ROOT = Path(__file__).parent.parent


def block(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


def test_the_spec_has_nine_solutions():
    assert len(load_spec(block("yaml").encode(), "README.md").solutions) == 9


def test_the_example_matches_numpy_with_no_build(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBTILE_CACHE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(block("python"), names)
    assert names["d"].any()


def test_links_between_pages_resolve():
    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = (
                re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                if anchor and target.exists()
                else []
            )
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, path, anchor))
    assert broken == []
