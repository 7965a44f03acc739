"""With `--no-skips`, as CI runs the tests, a missing tool is a failure."""

from pathlib import Path

pytest_plugins = ["pytester"]


def test_only_a_test_of_what_cannot_be_installed_may_skip(pytester):
    pytester.makeconftest((Path(__file__).parent / "conftest.py").read_text())
    pytester.makeini("[pytest]\nmarkers = unobtainable")
    pytester.makepyfile(
        test_module="import pytest\npytest.importorskip('no_such_module')",
        test_functions="""
            import pytest
            def test_missing(): pytest.skip("needs a tool")
            @pytest.mark.unobtainable
            def test_excused(): pytest.skip("on no registry")
        """,
    )
    pytester.runpytest().assert_outcomes(skipped=3)
    strict = pytester.runpytest("--no-skips", "--continue-on-collection-errors")
    strict.assert_outcomes(errors=1, failed=1, skipped=1)
