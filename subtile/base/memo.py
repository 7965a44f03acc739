"""The sizes of the generator's caches, which let the kernels of a sweep share their parts.

A sweep goes through the same tiles for each type, layout and epilogue, so a part is needed again hundreds of
kernels later. A cache that is even slightly too small for that round trip never hits. So all hold the parts
of equally many distinct loops, and differ only in how many entries one such loop adds.
"""

from functools import lru_cache

_LOOPS = 512  # 128 tiles in four layouts. Full, the caches hold about 200 MB

per_kernel = lru_cache(_LOOPS)  # a whole loop, plan or epilogue
per_piece = lru_cache(8 * _LOOPS)  # an operand's addresses, or one unrolled K iteration
per_block = lru_cache(32 * _LOOPS)  # a basic block in one pass, or a subtile's reads
per_line = lru_cache(128 * _LOOPS, typed=True)  # an instruction. 2.0 equals 2, but is another operand
