"""AMD's data-centre architectures."""

from dataclasses import replace

from subtile.target.arch import Arch, Counter

CDNA3 = Arch(
    name="CDNA3",
    wave_size=64,
    agprs=256,
    buffer_word=0x00020000,
    counters=(Counter("vmcnt", 63), Counter("lgkmcnt", 15)),
)
CDNA4 = replace(CDNA3, name="CDNA4")
