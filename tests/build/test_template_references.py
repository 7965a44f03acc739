"""The short cut that finds what a template includes agrees with Jinja's parser."""

import pytest
from jinja2 import Environment, meta

from subtile.build.inputs import Templates, _find_references

TRICKY = [
    '{% include "a.j2" %}{% from "b/c.j2" import x %}{% import "d.j2" as d %}',
    '{# {% include "gone.j2" %} #}{% include "a.j2" %}',
    '{% raw %}{% include "gone.j2" %}{% endraw %}',
    '{% include "a" ~ x %}',
    "{%- include 'a.j2' -%}",
    '{%\ninclude ["a.j2", "b.j2"] ignore missing %}',
]


@pytest.mark.parametrize("text", TRICKY)
def test_references_are_jinjas(text):
    assert _find_references(text) == list(meta.find_referenced_templates(Environment().parse(text)))


def test_and_so_are_those_of_our_templates(tmp_path):
    for text in Templates(tmp_path, {}).texts.values():
        test_references_are_jinjas(text)
