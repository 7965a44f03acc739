import pickle

import pytest

import subtile

torch = pytest.importorskip("torch")


def test_a_model_needs_no_library_and_its_operators_reopen_one(monkeypatch):
    from subtile.torch import libraries

    monkeypatch.setattr(libraries, "_GIVEN", {})
    monkeypatch.setattr(libraries, "_ON_DEVICES", {})
    model, x = torch.nn.Linear(64, 24, bias=False).bfloat16(), torch.randn(5, 64).bfloat16()
    expected, lib = model(x), subtile.Library.open(target="gfx950")
    with pytest.raises(ValueError, match="give a target"):
        subtile.torch.accelerate(model)
    with pytest.raises(ValueError, match="but lib is for gfx950"):
        subtile.torch.accelerate(model, lib, target="gfx942")
    subtile.torch.accelerate(model, target="gfx950", report=None)
    torch.testing.assert_close(model(x), expected)

    for forgotten in (libraries._GIVEN, libraries._ON_DEVICES):  # as in another process
        forgotten.clear()
    torch.testing.assert_close(pickle.loads(pickle.dumps(model))(x), expected)
    [reopened] = libraries._GIVEN.values()
    assert len(reopened.solutions) == 1


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_scale_that_all_tokens_decide_is_not_batch_invariant(tmp_path, is_dynamic):
    from tests.torch.models import static_int8, write_checkpoint

    def method(seed):
        tensors, config, dense = static_int8(seed)
        group = config["config_groups"]["all"]
        group["input_activations"] = group["weights"] | {"dynamic": is_dynamic}
        return (
            {name: x for name, x in tensors.items() if name != "input_scale" or not is_dynamic},
            config,
            dense,
        )

    model = write_checkpoint(tmp_path, method)
    lib, reports = subtile.Library.open(target="gfx950", batch_invariant=True), []
    subtile.torch.accelerate(model, lib, checkpoint=tmp_path, report=reports.append)
    assert ("cannot be batch invariant" if is_dynamic else "moved 1 of 1") in reports[0]
