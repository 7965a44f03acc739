"""Bound the modelled times of kernels of all schedules from below, in one short pass of NumPy.

The bound is `contract.speed.at_rates` without its smaller terms, and with Stream-K's work spread evenly.
Selection skips each kernel whose bound is above the best time, so a test holds the two together.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from subtile.contract.schedules import TileSchedule
from subtile.contract.speed import Gpu, Rates, Terms
from subtile.contract.speed_constants import Constants


class LowerBounds:
    def __init__(
        self, schedules: Sequence[TileSchedule], terms: Terms, rates: Rates, gpu: Gpu, constants: Constants
    ) -> None:
        cycle, byte, units = 1e-3 / gpu.clock_ghz, 1e-3 / gpu.gb_per_s, gpu.compute_units
        read, write = byte / constants.read_share, byte / constants.write_share
        fetch = cycle / (constants.fetch_rate * gpu.vector_caches)
        self._terms, self._share = terms, terms.parts / units
        # The least part of a tile's K that a workgroup takes, and 1 where it takes only whole tiles.
        self._least = 1 / np.array([each.MOST_PARTS for each in schedules])
        self._whole = np.floor(self._least) * (1 - 1e-12)  # so that rounding never lifts a whole number
        # The main loop's rates are for one element of K, and `fetched` is in microseconds.
        depth = 1 / (terms.tile_k * terms.parts)
        self._rates = Rates(*(each * depth for each in rates))
        self._fetch_a, self._fetch_b = terms.fetched_a * depth * fetch, terms.fetched_b * depth * fetch
        self._fetch_power = constants.fetch_power * cycle / fetch
        self._miss = units * byte / (constants.cache_share * np.sqrt(units / gpu.dies)) / fetch
        self._read_a = float((terms.stored_a / terms.tile_k).min()) * read
        self._read_b = float((terms.stored_b / terms.tile_k).min()) * read
        self._start, self._store = (
            rates.start,
            np.maximum(self._share * rates.store, terms.result_bytes * write),
        )
        sums = (terms.parts > 1) * terms.workspace_per_tile / terms.parts
        self._move = sums * units * (read + write)
        self._add = sums * (terms.parts * fetch + cycle / constants.store_rate)
        self._fixed = rates.fixed + np.array([1 + len(x.followers) for x in schedules]) * constants.launch

    def at(self, m: float, n: float, k: float, batch: float) -> NDArray[np.float64]:
        terms, rates = self._terms, self._rates
        along_m, along_n = np.ceil(m / terms.tile_m), np.ceil(n / terms.tile_n)
        load = along_m * along_n * (self._share if batch == 1 else self._share * batch)  # of a mean unit
        fetched = m / along_m * self._fetch_a + n / along_n * self._fetch_b
        movers = np.maximum(load, self._least)
        queued = np.maximum(np.ceil(load * self._whole), movers)
        rounds = np.maximum(queued / terms.occupancy, self._least)
        loop = np.maximum(queued * rates.shared, rounds * rates.alone)
        computing = np.maximum(loop, load * (rates.power + fetched * self._fetch_power))
        memory = np.maximum(load * fetched * self._miss, (m * self._read_a + n * self._read_b) * batch)
        bounds: NDArray[np.float64] = computing * computing
        for limit in (memory, movers * fetched, rounds * rates.latency):
            limit *= limit
            bounds += limit
        np.sqrt(bounds, out=bounds)
        bounds *= k
        bounds += rounds * self._start
        bounds += m * n * batch * self._store
        bounds += np.maximum(load * self._move, self._add)
        bounds += self._fixed
        return bounds
