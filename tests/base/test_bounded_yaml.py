import pytest

from subtile.base.bounded_yaml import YamlError, YamlLimits, bounded_events

LIMITS = YamlLimits("a file", mebibytes=1, depth=4, values=100)


def read(text):
    return list(bounded_events(text if isinstance(text, bytes) else text.encode(), LIMITS))


def chain(levels):
    """A list that nests one level deeper than `levels`, through aliases alone."""
    return "[&a1 [1]" + "".join(f", &a{level + 1} [*a{level}]" for level in range(1, levels)) + "]"


def repeated(value, times):
    return f"[&a {value}{', *a' * (times - 1)}]"


@pytest.mark.parametrize(
    ("within", "beyond", "rule"),
    [
        ("[[[[1]]]]", "[[[[[1]]]]]", "nests at most 4 deep"),
        (chain(3), chain(4), "nests at most 4 deep"),
        ("[[[[1]]], &a [1], [[*a]]]", "[&a [[1], 2], [[*a]]]", "nests at most 4 deep"),
        (repeated("[1, 2]", 33), repeated("[1, 2]", 34), "at most 100 keys and values"),
        (repeated("x" * (1 << 16), 16), repeated("x" * (1 << 16), 17), "at most 1 MiB of text"),
        ("#" * (1 << 20), "#" * (1 << 20) + "\n", "at most 1 MiB: split it"),
        ("[&a [1], *a]", "[&a [1], &a [*a]]", "no complete anchor"),
    ],
    ids=lambda text: text[:24],
)
def test_a_limit_counts_what_aliases_stand_for(within, beyond, rule):
    read(within)
    with pytest.raises(YamlError, match=rule):
        read(beyond)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["a:\n\t- 1\n", "a:\r\n\tb: 1\r\n", "a: 1\n\tb: 1\n", "a:\n  \tb: 1\n"])
def test_a_tab_is_named_as_the_cause(text, encoding):
    with pytest.raises(YamlError, match=r"^line 2: this line starts with a tab"):
        read(text.encode(encoding))
