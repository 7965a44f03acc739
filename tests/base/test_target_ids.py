import pytest

from subtile.base.target_ids import processor_of


@pytest.mark.parametrize(
    ("text", "processor"),
    [
        ("gfx942", "gfx942"),
        ("gfx942:sramecc+:xnack-", "gfx942"),
        ("gfx90a:xnack+", "gfx90a"),
        ("gfx90a-xnack-", "gfx90a"),
        ("gfx90a-sramecc+-xnack-", "gfx90a"),
        ("gfx908+xnack+sram-ecc", "gfx908"),
        ("amdgcn-amd-amdhsa--gfx950:sramecc+:xnack-", "gfx950"),
        ("hipv4-amdgcn-amd-amdhsa--gfx1201", "gfx1201"),
        ("hip-amdgcn-amd-amdhsa-gfx90a", "gfx90a"),
        ("amdgcn-amd-amdhsa-unknown-gfx942", "gfx942"),
        ("gfx9-4-generic:xnack-", "gfx9-4-generic"),
        (" GFX90A:XNACK-\r\n", "gfx90a"),
    ],
)
def test_every_spelling_gives_the_bare_name(text, processor):
    assert processor_of(text) == processor


@pytest.mark.parametrize(
    "text",
    ["", "MI300X", "gfx94X-dcgpu", "gfx942:xnack", "gfx942:fast+", "gfx942:xnack-;gfx950", "gfx942,gfx950"],
)
def test_other_text_is_left_for_the_caller_to_refuse(text):
    assert processor_of(text) == text
