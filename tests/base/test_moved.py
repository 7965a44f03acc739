from importlib import import_module

import pytest

from subtile.base.moved import MOVED


@pytest.mark.parametrize(("old", "new"), MOVED.items())
def test_a_released_path_gives_the_module_itself(old, new):
    assert import_module(old) is import_module(new)
    assert import_module(old).__name__ == new


def test_every_form_of_import_reaches_a_moved_package():
    from subtile.emulator.cycles.run import record

    import subtile.cycles
    from subtile.emulator import cycles

    assert cycles is subtile.cycles
    assert record is subtile.cycles.record


def test_a_module_that_never_was_is_still_missing():
    with pytest.raises(ModuleNotFoundError):
        import_module("subtile.emulator.cycles.nothing")
