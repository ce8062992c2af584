"""Counts the messages and the work of one iteration of `airy relax` on many ranks, and times them.

The grid has equal spacings and no periodic axis, and each rank has one core. The counts follow
src/relax/layout.c and halo.c, and a test holds them to the report's `traffic`. The times are the
model of docs/cluster.md: each step takes as long as its slowest rank.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

MESSAGE_S, BYTES_PER_S = 5e-6, 1e9
NODE_S = 8e-9  # an iteration's, for each node of the grid
VISIT_S = 4e-9  # for a node that a level's visit repeats, in ghosts or on all ranks

REACH, SMOOTHED_GHOSTS = 4, 2
LEAST_SLAB, SHARED_NODES, DIRECT_NODES = 64, 32768, 64
MOST_UNEVEN_LEVELS = 3
COLLECTIVES = 6  # three sums and a maximum, the residual's norm, and the poll for a stop
Y, Z = 0, 1


@dataclass
class Level:
    row: int  # nodes along x
    tiles: list[list[range]]  # along y and z
    visits: int = 1

    def side(self, axis: int) -> int:
        return self.tiles[axis][-1].stop

    def nodes(self) -> int:
        return self.row * self.side(Y) * self.side(Z)

    def grown(self, axis: int, layers: range, margin: int) -> range:
        if not layers:
            return layers
        return range(max(layers.start - margin, 0), min(layers.stop + margin, self.side(axis)))


@dataclass
class Need:
    """The layers that a tile wants and has. Outside `whole` it reads one colour."""

    wanted: range
    known: range
    whole: range = range(0)


@dataclass
class Cost:
    """Of one iteration. The counts are sums over ranks, but for the collectives."""

    tile_s: float = 0
    halo_s: float = 0
    repeated_s: float = 0
    collective_s: float = 0
    messages: int = 0
    message_bytes: int = 0
    collectives: int = 0

    def seconds(self) -> float:
        return self.tile_s + self.halo_s + self.repeated_s + self.collective_s


def size_with_ghosts(nodes: int, parts: int) -> int:
    widest = -(-nodes // parts)
    return widest + widest % 2 + 2 * REACH if parts > 1 else nodes


def split_ranks(ny: int, nz: int, ranks: int) -> tuple[int, int]:
    def size(parts: tuple[int, int]) -> int:
        return math.prod(map(size_with_ghosts, (ny, nz), parts))

    most = min(ranks, ny) if nz < LEAST_SLAB * ranks else 1
    return min(((y, min(ranks // y, nz)) for y in range(1, most + 1)), key=size)


def cut_axis(nodes: int, parts: int) -> list[range]:
    widest, step = -(-nodes // parts), 1
    while 2 * step * parts <= nodes and widest % (2 * step) == 0:
        step *= 2
    starts = (step * (-(-nodes // step) * part // parts) for part in range(parts + 1))
    return [range(first, min(end, nodes)) for first, end in pairwise(starts)]


def halved(layers: range) -> range:
    return range((layers.start + 1) // 2, (layers.stop + 1) // 2)


def lay_out(shape: list[int], ranks: int, islands: bool) -> list[Level]:
    nx, ny, nz = shape if len(shape) == 3 else (shape[0], 1, shape[1])
    levels = [Level(nx, [*map(cut_axis, (ny, nz), split_ranks(ny, nz, ranks))])]
    while len(levels) == 1 or levels[-1].nodes() > DIRECT_NODES:
        fine = levels[-1]
        levels.append(Level((fine.row + 1) // 2, [[*map(halved, axis)] for axis in fine.tiles]))
    uneven = sum(1 in (at.row, at.side(Z), at.side(Y) if ny > 1 else 0) for at in levels[:-1])
    if uneven > MOST_UNEVEN_LEVELS:
        raise ValueError("the model does not cover so thin a grid")
    if islands:
        for index, level in enumerate(levels[1:-1], 1):
            level.visits = 4 if ny > 1 and index == 2 else 2
    else:
        for level in levels[count_shared(levels) : -1 : 2]:
            level.visits = 2
    return levels


def count_shared(levels: list[Level]) -> int:
    return 1 + sum(level.nodes() >= SHARED_NODES for level in levels[1:])


def need_of(levels: list[Level], index: int, kind: str, axis: int, part: int) -> Need:
    level = levels[index]
    tile = level.tiles[axis][part]
    down = range(tile.start, min(tile.stop + tile.stop % 2, level.side(axis))) if tile else tile
    if kind == "residual":
        return Need(level.grown(axis, down, REACH), tile, level.grown(axis, down, REACH - 1))
    if kind == "smoothed":
        return Need(level.grown(axis, tile, REACH), level.grown(axis, tile, SMOOTHED_GHOSTS))
    if kind == "revisit":
        return Need(level.grown(axis, down, REACH + 1), tile)
    wanted = level.grown(axis, tile, 1)
    if index:
        children = levels[index - 1].grown(axis, levels[index - 1].tiles[axis][part], REACH)
        wanted = range(children.start // 2, (children.stop + 1) // 2) if children else tile
    return Need(wanted, tile, wanted)


def sent_along(tiles: list[range], needs: list[Need]) -> list[tuple[int, int]]:
    """For each part, its messages, and the half layers in them."""
    owners = [part for part, tile in enumerate(tiles) for _ in tile]
    takers: list[set[int]] = [set() for _ in tiles]
    halves = [0] * len(tiles)
    for taker, need in enumerate(needs):
        for layer in set(need.wanted).difference(need.known):
            takers[owners[layer]].add(taker)
            halves[owners[layer]] += 1 + (layer in need.whole)
    return list(zip(map(len, takers), halves, strict=True))


def add_exchange(cost: Cost, levels: list[Level], index: int, kind: str, times: int) -> None:
    level = levels[index]
    needs = [
        [need_of(levels, index, kind, axis, part) for part in range(len(level.tiles[axis]))]
        for axis in (Y, Z)
    ]
    across = {Y: [len(need.known) for need in needs[Z]], Z: [len(need.wanted) for need in needs[Y]]}
    for axis in (Y, Z):
        sent = [
            (messages, 4 * halves * rows * ((level.row + 1) // 2))
            for (messages, halves), rows in product(
                sent_along(level.tiles[axis], needs[axis]), across[axis]
            )
            if rows
        ]
        cost.messages += times * sum(messages for messages, _ in sent)
        cost.message_bytes += times * sum(size for _, size in sent)
        cost.halo_s += times * max(count * MESSAGE_S + size / BYTES_PER_S for count, size in sent)


def exchanges(visits: int, is_gathered_next: bool) -> Iterator[tuple[int, str, int]]:
    """Of one call on a level: 0 for that level or 1 for the next, the kind, and how many."""
    yield from ((0, "smoothed", visits), (0, "revisit", visits - 1), (0, "result", 1))
    if not is_gathered_next:
        yield 1, "residual", visits


def repeated_nodes(level: Level) -> float:
    """Of a visit's 13 passes over a colour, two each reach 1, 2, 3 and 4 layers into the ghosts."""
    tiles = [max(axis, key=len) for axis in level.tiles]
    sides = [len(tiles[axis]) + 2 * 20 / 13 * (len(level.tiles[axis]) > 1) for axis in (Y, Z)]
    return level.row * (math.prod(sides) - math.prod(map(len, tiles)))


def count_iteration(shape: list[int], ranks: int, islands: bool = False) -> Cost:
    """With `islands` the contrast is so high that the cycle is a W."""
    levels = lay_out(shape, ranks, islands)
    shared, finest = count_shared(levels), levels[0]
    largest_tile = finest.row * math.prod(max(map(len, axis)) for axis in finest.tiles)
    cost = Cost(tile_s=NODE_S * largest_tile, collectives=COLLECTIVES)
    add_exchange(cost, levels, 0, "residual", 1)
    calls = 1
    for index, level in enumerate(levels):
        if index < shared:
            for later, kind, count in exchanges(level.visits, index + 1 == shared):
                add_exchange(cost, levels, index + later, kind, calls * count)
        elif index == shared:
            cost.collectives += calls
            stored = (level.row // 32 + 1) * 32 * (level.side(Z) + 2)
            stored *= level.side(Y) + 2 * (len(shape) == 3)
            cost.collective_s += calls * 2 * 4 * stored / BYTES_PER_S
        calls *= level.visits
        repeated = repeated_nodes(level) if index < shared else level.nodes()
        cost.repeated_s += calls * repeated * VISIT_S
    cost.collective_s += cost.collectives * 2 * math.log2(ranks) * MESSAGE_S
    return cost
