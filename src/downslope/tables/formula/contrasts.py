"""Treatment contrasts: which categories lose their base level in each term, so that no column is redundant.

A term with categories a and b spans four spaces: a constant, a less its base, b less its base, and the
product of those two. It gets the ones that no earlier term has, and a space joins one that differs by a
single category, which then keeps its base. This is patsy's rule, which formulaic and statsmodels follow.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import product

from downslope.tables.formula.terms import Factor, Term

Piece = dict[Factor, bool]  # Some of a term's factors, in its order, and whether each loses its base.


def pieces(terms: Iterable[Term], earlier: Iterable[Term]) -> Iterator[tuple[Term, Piece]]:
    """What each term adds to the `earlier` ones, of which the intercept is the empty one."""
    spanned = {frozenset(space) for term in earlier for space in _spaces(term)}
    for term in terms:
        new = [space for space in _spaces(term) if frozenset(space) not in spanned]
        spanned.update(map(frozenset, new))
        yield from ((term, piece) for piece in _joined(new))


def _spaces(term: Term) -> Iterator[Piece]:
    choices = [(True, False) if factor.kind == "category" else (True,) for factor in term]
    for chosen in product(*choices):
        yield {each: each.kind == "category" for each, is_in in zip(term, chosen, strict=True) if is_in}


def _joined(spaces: Collection[Piece]) -> list[Piece]:
    done: list[Piece] = []
    for space in sorted(spaces, key=len):
        for smaller in done:
            extra = dict(space.items() - smaller.items())
            if len(space) == len(smaller) + 1 and list(extra.values()) == [True]:
                done.remove(smaller)
                done = _joined([*done, space | dict.fromkeys(extra, False)])
                break
        else:
            done.append(space)
    return done
