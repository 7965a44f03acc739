"""Reads the target ids that HIP, PyTorch and ROCm's builds write, such as `gfx942:sramecc+:xnack-`."""

import re

# The spellings are those of LLVM's AMDGPUUsage ("Target ID"), and of Tensile's file names.
_TARGET_ID = re.compile(
    r"""
    (?: (?: \w+- )? amdgcn-amd-amdhsa- (?: unknown )? -? )?  # a triple, perhaps after a bundle's `hipv4-`
    (?P<processor> gfx[0-9a-f]+ | gfx[0-9-]+-generic )
    (?:
        [:-] (?: xnack | sram-?ecc ) [+-]  # gfx90a:xnack-, or gfx90a-xnack- in a file's name
        | \+ (?: xnack | sram-?ecc )       # gfx90a+xnack, in code objects before version 4
    )*
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def processor_of(text: str) -> str:
    """Drop a target id's features, since one code object serves every setting.

    Text that is not one target id comes back as it is, for the caller to refuse as an unknown target.
    """
    match = _TARGET_ID.fullmatch(text.strip())
    return match["processor"].lower() if match else text
