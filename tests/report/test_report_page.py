import json
import re
import shutil
import subprocess
import zlib

import numpy as np
import pytest

from subtile.contract.solution import Solution
from subtile.geometry import plan
from subtile.report import Row, render, sample, study
from subtile.report.tile_map import tile_map
from tests import synthetic
from tests.support import run_graph, write_files
from tests.tune.test_random_profiles import feasible

HOSTILE = "<script>alert(1)<!--&\"'"
SPEC = """
targets: [gfx950]
defaults: {a: bf16, d: bf16, layout: TN, waves: 2x2}
solutions:
  - tile: [32x32x64, 128x64x64]
"""
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")


def solution(
    tile=(128, 64, 64),
):
    return Solution.of("gfx950", "bf16", "bf16", "bf16", "TN", tile, (2, 2))


def data_of(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    project = tmp_path_factory.mktemp("report")
    write_files(
        project,
        {
            f"specs/{HOSTILE}.yaml": SPEC,
            "templates/loop/iteration.s.j2": "// <img src=x>\n{{ multiply(iteration) }}",
        },
    )
    run_graph(project, "verify", kernels=("*32x32*",))
    run_graph(project, "report")
    return project / "out/report.html"


def test_the_page_holds_each_kernels_figures_and_needs_no_other_file(page):
    text = page.read_text()
    large, small = data_of(text)
    assert large[:3] == [solution().name, "gfx950", HOSTILE]
    assert large[3:7] == list(plan(solution()).info.resources[1:])
    assert (small[8], large[8]) == ("passed", "not run")
    assert 0 < small[9] < large[9] < 1
    assert small[13] == "bytes"
    assert "<script>alert" not in text
    assert not re.search(r"\b(src|href)=|url\(|@import", text)


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_a_browser_draws_the_chosen_kernel_sorts_and_shows_text_as_text(page, tmp_path):
    sort_by_agprs = "document.querySelectorAll('th button')[4].click()"
    script = f"<script>{sort_by_agprs}; document.querySelector('.compare a').click()</script>"
    clicked = tmp_path / "clicked.html"
    clicked.write_text(page.read_text().replace("</body>", script + "</body>"))
    chosen = solution((32, 32, 64)).name
    flags = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path}", "--virtual-time-budget=5000"]
    offline = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    command = [BROWSER, *flags, *offline, "--dump-dom", f"{clicked.as_uri()}#gfx950/{chosen}"]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert re.findall("<h2>(.*?)</h2>", dom) == [chosen, solution().name]
    assert dom.count('<table aria-label="listing"') == 2
    assert "// &lt;img src=x&gt;" in dom
    for picture in (
        "subtile-to-wave map",
        "banks of ds_read_b128",
        "loop timeline",
        "cycles by phase",
        "roofline",
    ):
        assert f'aria-label="{picture}"' in dom
    assert "&lt;script&gt;alert(1)" in dom
    assert re.findall(r'<a href="#gfx950/\w+" title="\w+">(\w+)</a>', dom) == [solution().name, chosen]


def test_the_map_gives_every_element_one_loader_and_one_subtile():
    trimmed = Solution.of(
        "gfx950", "mxfp6", "mxfp6", "f32", "TN", (64, 240, 512), (1, 5), read_a="2x2", tiled_b=True
    )
    for info in [plan(trimmed).info, *feasible(range(150))]:
        drawn = info.solution
        mapped = tile_map(plan(drawn))
        for name, rows in zip("ab", drawn.tuning.tile, strict=False):
            if drawn.key(f"tiled_{name}") or drawn.key(f"read_{name}") == "direct":
                continue
            for rectangles in (mapped[name]["loads"], mapped[name]["subtiles"]):
                covered = np.zeros((rows, drawn.tuning.tile[2]), int)
                for row, k, height, depth, _ in rectangles:
                    covered[row : row + height, k : k + depth] += 1
                assert (covered == 1).all(), drawn
            waves = range(plan(drawn).waves)
            assert all(wave in waves for *_, wave in mapped[name]["loads"]), drawn


def test_a_strided_subtile_is_drawn_in_two_places():
    subtiles = tile_map(plan(solution()))["a"]["subtiles"]
    assert [number for *_, number in subtiles] == [0, 1, 2, 3, 0, 1, 2, 3]


def test_a_kernel_that_cannot_run_is_reported_with_the_reason():
    info = plan(solution()).info
    packed = study(info, b"not a code object", {})
    assert "ELF" in json.loads(zlib.decompress(packed))["fault"]
    [cells] = data_of(render([Row(info, 0, (), False, packed)]))
    assert cells[8:14] == ["failed", *[None] * 5]


def test_a_big_library_gets_an_even_sample_and_a_small_page():
    rows = [
        Row(entry.info, entry.code_bytes, entry.libraries, None, None) for entry in synthetic.sweep(10_000)
    ]
    assert sample(range(10_000)) == list(range(0, 10_000, 50))
    assert sample([1, 2]) == [1, 2]
    assert len(render(rows)) < 150 * len(rows)
    assert data_of(render([])) == []
