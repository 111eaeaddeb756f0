"""An approximate Cholesky factor of a graph's Laplacian (Kyng and Sachdeva, 2016).

Eliminating a node joins all its neighbours to each other, which would soon fill the matrix. So that clique is
replaced by a random tree with the same expected weights (Gao, Kyng and Spielman, 2023). The factor stays
sparse, and as a preconditioner it leaves a few dozen steps of conjugate gradients, whatever the graph.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from downslope.models.jit.compiling import compiled

ROOM = 4  # Entries of the factor for each edge, at the first try.


@dataclass(frozen=True, eq=False)
class LaplacianFactor:
    """Node `order[v]` is eliminated v-th. It hands `shares` on to `neighbours`, from `starts[v]` on."""

    order: np.ndarray
    starts: np.ndarray
    neighbours: np.ndarray
    shares: np.ndarray
    pivots: np.ndarray

    @classmethod
    def of(cls, links: Any) -> Self:
        """For the columns of a bipartite graph, given as a CSR matrix, once its rows are eliminated."""
        (rows, nodes), r = links.shape, np.random.default_rng(0)
        order = np.argsort(np.bincount(links.indices, minlength=nodes) + r.random(nodes))
        place = np.empty(nodes, np.int64)
        place[order] = np.arange(rows, rows + nodes)
        first, chances = links.indptr.astype(np.int64), r.random(1024)
        starts, pivots, room = np.zeros(nodes + 1, np.int64), np.zeros(nodes), ROOM * links.nnz
        while True:
            factor = starts, np.empty(room, np.uint32), np.empty(room), pivots
            if compiled(_eliminate)(first, place[links.indices], links.data.copy(), chances, *factor) >= 0:
                return cls(order, *factor)
            room *= 2

    def solve(self, amounts: np.ndarray) -> np.ndarray:
        """The last node of each connected group is held at 0."""
        ordered, solution = amounts[self.order], np.empty(len(amounts))
        compiled(_substitute)(self.starts, self.neighbours, self.shares, self.pivots, ordered)
        solution[self.order] = ordered
        return solution


def _eliminate(
    first: Any, far: Any, weight: Any, chances: Any, starts: Any, neighbours: Any, shares: Any, pivots: Any
) -> int:
    """Returns the entries stored, or -1 if the factor has no more room.

    An edge is listed only at the end that is eliminated first.
    """
    rows, nodes = len(first) - 1, len(first) - 1 + len(pivots)
    head, following = np.full(nodes, -1), np.empty(len(far), np.int64)
    for row in range(rows):
        for edge in range(first[row], first[row + 1]):
            following[edge], head[row] = head[row], edge
    edge_to, edges, totals = np.full(nodes, -1), np.empty(len(pivots), np.int64), np.empty(len(pivots))
    stored = draws = 0
    for node in range(nodes):
        degree, edge = 0, head[node]
        while edge >= 0:  # Edges to the same neighbour are merged.
            if edge_to[far[edge]] < 0:
                edge_to[far[edge]], edges[degree] = edge, edge
                degree += 1
            else:
                weight[edge_to[far[edge]]] += weight[edge]
            edge = following[edge]
        gap = degree // 2
        while gap:  # Shell's sort, with the lightest edge first.
            for at in range(gap, degree):
                while at >= gap and weight[edges[at]] < weight[edges[at - gap]]:
                    edges[at], edges[at - gap] = edges[at - gap], edges[at]
                    at -= gap
            gap = (gap + 1) // 3
        total = 0.0
        for at in range(degree):
            edge_to[far[edges[at]]] = -1
            total += weight[edges[at]]
            totals[at] = total
        if node >= rows:
            if stored + degree > len(shares):
                return -1
            for edge in edges[:degree]:
                neighbours[stored], shares[stored] = far[edge] - rows, weight[edge] / total
                stored += 1
            starts[node - rows + 1], pivots[node - rows] = stored, total
        for at in range(degree - 1):  # Each edge is reused, to join its neighbour to a heavier one.
            edge, rest, low, high = edges[at], total - totals[at], at + 1, degree - 1
            drawn, draws = totals[at] + rest * chances[draws % len(chances)], draws + 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if totals[middle] < drawn else (low, middle)
            near, far[edge] = min(far[edge], far[edges[low]]), max(far[edge], far[edges[low]])
            weight[edge] *= rest / total
            following[edge], head[near] = head[near], edge
    return stored


def _substitute(starts: Any, neighbours: Any, shares: Any, pivots: Any, amounts: Any) -> None:
    """Forwards and then backwards, in place."""
    for node in range(len(pivots)):
        for at in range(np.uintp(starts[node]), np.uintp(starts[node + 1])):
            amounts[neighbours[at]] += shares[at] * amounts[node]
        amounts[node] = amounts[node] / pivots[node] if pivots[node] > 0 else 0.0
    for node in range(len(pivots) - 1, -1, -1):
        for at in range(np.uintp(starts[node]), np.uintp(starts[node + 1])):
            amounts[node] += shares[at] * amounts[neighbours[at]]
