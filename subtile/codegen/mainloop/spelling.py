"""Has the small templates spell the loops' loads and LDS accesses. `docs/extending.md` lists what they see.

A tag's template spells the load, and passes it to `fetch`, which renders the fill's template around it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from subtile.base import memo
from subtile.codegen.mainloop.accesses import BufferLoad, LdsOperands
from subtile.codegen.mainloop.copiers import Copier
from subtile.codegen.mainloop.direct_reads import DirectSource, tile_loads
from subtile.codegen.mainloop.global_reads import LdsSource
from subtile.codegen.mainloop.local_reads import Reader
from subtile.codegen.template_files import SCALES_TAG, TAIL_LOADS, TAIL_WRITES, template_name
from subtile.codegen.templating import Templates
from subtile.geometry.local_read import Route
from subtile.isa import Item, Register

Groups = Sequence[Sequence[Any]]  # of loads, as their copier makes them


class TagLoads:
    """What a fill's template calls `loads`: each load as the tag's template spells it."""

    def __init__(self, spell: Callable[[BufferLoad], Any]) -> None:
        self.load = spell

    def load_to_lds(self, load: BufferLoad, _buffer: int) -> Any:
        return self.load(load)


class Spelling:
    def __init__(self, templates: Templates, cache_bits: tuple[str, ...]) -> None:
        self._templates, self._cache_bits = templates, cache_bits  # of A and B
        self.fill = memo.per_piece(self._fill)
        self.read_subtile = memo.per_block(self._read_subtile)

    def _fill(self, copier: Copier, buffer: int) -> list[Item]:
        """Spell one operand's copy of one tile in the main loop."""
        template = template_name("fill", copier.atom.name)
        turns = copier.turns(buffer, self._cache_bits)
        return copier.with_waits([x for turn in turns for x in self._by_tag(*turn, template, buffer)])

    def tail_loads(self, source: LdsSource, groups: Groups) -> list[Item]:
        return self._by_tag(source, groups, TAIL_LOADS, 0)

    def tail_writes(self, source: LdsSource, writes: Sequence[LdsOperands]) -> list[Item]:
        return self._templates.render_for(0, TAIL_WRITES, operand=source.name, writes=writes)

    def direct_loads(
        self, sources: Sequence[tuple[DirectSource, int]], tile: Register, predicated: bool
    ) -> list[Item]:
        """Load one tile of K of each source, into the registers from the one that is paired with it."""
        items = []
        for source, run in groupby(tile_loads(sources, tile, predicated), itemgetter(0)):
            items += self.direct_read(source, [load for _, load in run])
        return items

    def direct_read(self, source: DirectSource, loads: Sequence[BufferLoad]) -> list[Item]:
        operand, is_scale = source.operand.name.upper(), source.read.is_scale
        template = template_name("global_read", source.read.tag)
        hint = "" if is_scale else self._cache_bits[source.operand.axis]
        return self._templates.render(template, operand=operand, is_scale=is_scale, hint=hint, loads=loads)

    def read_scales(self, source: DirectSource, read: LdsOperands, buffer: int) -> list[Item]:
        template, operand = template_name("local_read", SCALES_TAG), source.operand.name.upper()
        return self._templates.render_for(buffer, template, operand=operand, buffer=buffer, read=read)

    def _by_tag(self, source: LdsSource, groups: Groups, fill: str, buffer: int) -> list[Item]:
        render = partial(self._templates.render_for, buffer, operand=source.name, buffer=buffer)

        def fetch(group: Sequence[BufferLoad], caller: Callable[[BufferLoad], str]) -> Any:
            def spell(load: BufferLoad) -> Any:
                items = self._templates.items(caller(load))
                return items[0] if len(items) == 1 else items

            lds_base, image_bytes = source.scalars.lds_base, source.fill.image.size
            loads = TagLoads(spell)
            items = render(fill, loads=loads, group=group, lds_base=lds_base, image_bytes=image_bytes)
            return self._templates.as_text(items)

        hint = "" if source.tag == SCALES_TAG else self._cache_bits[source.operand.axis]
        return render(
            self._templates.of_tag("global_read", source.tag), groups=groups, fetch=fetch, hint=hint
        )

    def _read_subtile(self, reader: Reader, buffer: int, places: tuple[tuple[int, ...], ...]) -> list[Item]:
        """Spell one subtile's LDS reads. `places` has the tile, step and first register of each fragment."""
        fragments = [reader.fragment(tile, step, buffer, first) for tile, step, first in places]
        local = reader.route.read
        transposed = local.route is Route.TRANSPOSED
        return self._templates.render_for(
            buffer,
            self._templates.of_tag("local_read", reader.route.local_subtiles.tag),
            operand=reader.operand.name.upper(),
            buffer=buffer,
            bits=local.bits,
            transposed=transposed,
            fragments=fragments,
        )
