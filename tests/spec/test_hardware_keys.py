import pytest

from subtile.spec import SpecError, load_spec

DEFAULTS = "defaults: {a: bf16, d: bf16, layout: TN, tile: 32x32x64, waves: 1x1, compute_units: 228}\n"


def load(entries, targets="gfx942"):
    return load_spec(f"targets: [{targets}]\n{DEFAULTS}solutions: [{entries}]".encode(), "a.yaml")


def test_one_solution_keeps_its_sizes_apart_by_compute_units():
    loaded = load(
        "{prefer_for: 1x2x3}, {prefer_for: [1x2x3, 4x5x6], compute_units: 80}, "
        "{prefer_for: 7x8x9, compute_units: any}"
    )
    assert list(loaded.prefer_for.values()) == [{(1, 2, 3, 228), (1, 2, 3, 80), (4, 5, 6, 80), (7, 8, 9)}]


@pytest.mark.parametrize("value", ["0", "[80, 228]", "true", "80.5"])
def test_compute_units_is_one_count(value):
    with pytest.raises(SpecError, match="compute_units: expected an integer from 1 to 4096 or `any`"):
        load(f"{{compute_units: {value}}}")


def test_targets_may_be_full_ids():
    loaded = load("{only_on: 'gfx942:xnack+'}", "'gfx942:sramecc+:xnack-', gfx942, gfx950")
    assert loaded.targets == ("gfx942", "gfx950")
    assert [solution.target for solution in loaded.solutions] == ["gfx942"]
