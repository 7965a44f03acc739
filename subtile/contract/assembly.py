"""One generated kernel, as the code generator hands it to the toolchain."""

from typing import Any, NamedTuple


class Assembly(NamedTuple):
    name: str
    code: str  # instructions, `//` comments and `.L` labels that are unique within this kernel only
    descriptor: dict[str, int]  # `.amdhsa_kernel` directives, without their `.amdhsa_` prefix
    metadata: dict[str, Any]  # the kernel's entry in `amdhsa.kernels`
    warnings: tuple[str, ...] = ()  # for the user, without the kernel's name

    def renamed(self, symbol: str) -> "Assembly":
        return self._replace(
            name=symbol, metadata=self.metadata | {".name": symbol, ".symbol": f"{symbol}.kd"}
        )
