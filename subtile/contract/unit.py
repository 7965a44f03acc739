"""One kernel as the build, the toolchain, the verifier and the runtimes see it, whatever it computes."""

from typing import Any, NamedTuple

from subtile.contract.arguments import Argument

PRELOAD_ENTRY = 256  # bytes into a kernel, where firmware that preloads its arguments starts it
PRELOAD_PADDING = ".p2alignl 8, 0xbf800000"  # nops up to there: the only directive in a kernel's code


class Sizes(NamedTuple):
    m: int
    n: int
    k: int
    batch: int = 1
    compute_units: int = 1  # of the device


class KernelUnit(NamedTuple):
    """One of a solution's kernels."""

    name: str  # picks its template and its code
    suffix: str  # follows the solution's name in its symbol
    grid: str  # which of the launch's values counts its workgroups
    arguments: tuple[Argument, ...] = ()  # unless they are the first kernel's
    keys: tuple[tuple[str, Any], ...] = ()  # where a utility follows a GEMM, those of its own


class Assembly(NamedTuple):
    """One generated kernel, as the code generator hands it to the toolchain."""

    name: str
    blocks: tuple[str, ...]  # whole lines of `code`, in pieces that other kernels are likely to have too
    descriptor: dict[str, int]  # `.amdhsa_kernel` directives, without their `.amdhsa_` prefix
    metadata: dict[str, Any]  # the kernel's entry in `amdhsa.kernels`
    warnings: tuple[str, ...] = ()  # for the user, without the kernel's name

    @property
    def code(self) -> str:
        """Instructions, `//` comments and `.L` labels that are unique within this kernel only."""
        return "".join(self.blocks)

    def with_code(self, code: str) -> "Assembly":
        return self._replace(blocks=(code,))

    def renamed(self, symbol: str) -> "Assembly":
        symbols = {".name": symbol, ".symbol": f"{symbol}.kd"}
        return self._replace(name=symbol, metadata=self.metadata | symbols)
