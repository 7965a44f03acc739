"""A Hugging Face `config.json`. A layer's weight is the kernel's A, and tokens run along N."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from subtile.base.errors import SubtileError
from subtile.tune.tables import Unserved
from subtile.tune.workload.calls import Workload

NAME = "a model's config.json"
DEFAULT_TOKENS = (1, 16, 128, 1024, 8192)


class ModelOptions(NamedTuple):
    targets: Sequence[str]
    tokens: Sequence[int] = DEFAULT_TOKENS
    ranks: int = 1


def read_config(document: dict[str, Any], file: str, element: str | None, options: ModelOptions) -> Workload:
    try:
        from subtile.tune.models.problems import ModelProblems
    except ImportError as error:
        raise SubtileError(
            f"{file}: a model's layers come from transformers 5 and PyTorch ({error}); "
            "install them with: pip install 'subtile[torch]'"
        ) from None
    workload = Workload({NAME})
    try:
        ModelProblems(document, element, workload).enter(*options)
    except (SubtileError, Unserved) as error:
        raise SubtileError(f"{file}: {error}") from None
    return workload
