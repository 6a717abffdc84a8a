"""TD and the Bellman residual on many small chains at once, one set of features per SIMD lane.

Let S = sqrt(diag xi), let Q = [Q1 Q2] be the full QR factor of S Phi, and split
H = Q' S (I - discount P) S^-1 Q into blocks at k. TD has Z = H11^-1 H12, and BR the least-squares
solution Z of H[:, :k] Z = H[:, k:]. With u = Q2' S v, a method's squared error over the best is
1 + |Z u|^2 / |u|^2, and its squared bound is 1 + |Z|^2.

Matrices of packs are stored by column: `M[j, i]` holds the lanes of row i and column j.
"""

import numpy as np

from ..jit import kernel, packs
from ..jit.packs import WIDTH, Pack, fma, splat
from .projection import SINGULAR

_TINY = 1e-150  # Keeps a zero from being divided by.


def compare(
    Phi: np.ndarray, xi: np.ndarray, advance: np.ndarray, r: np.ndarray, discounts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Errors over the best, and bounds, each indexed [discount, TD or BR, chain, features].

    Parameters
    ----------
    Phi, xi : (sets of features, n, k) with k < n, and (sets of features, n) positive weights
    advance, r : (chains, n). A state moves to the next with probability `advance`, or else stays.
        The last one always stays.

    Both are infinite where TD's system is singular to working precision.
    """
    count, n, k = Phi.shape
    # The ratios ignore units, and squares of numbers near 1 neither overflow nor vanish.
    Phi, r = Phi / np.abs(Phi).max(), r / np.abs(r).max()
    spaces = packs.padded(count) // WIDTH
    lanes = np.arange(spaces * WIDTH).reshape(spaces, WIDTH) % count
    scales = np.ascontiguousarray(np.sqrt(xi)[lanes].transpose(0, 2, 1))
    features = np.ascontiguousarray(Phi[lanes].transpose(0, 3, 2, 1))
    out = np.empty((2, len(discounts), 2, len(r), spaces * WIDTH))
    scratch = packs.zeros(n + k, n, WIDTH), *packs.zeros(5, n, n, WIDTH)
    _compare(features, scales, advance, r, discounts, scratch, out)
    errors, bounds = np.where(out[1] < 1 / SINGULAR, out, np.inf)[..., :count]
    return errors, bounds


def _get(M: np.ndarray, j: int, i: int) -> Pack:
    return packs.load(M, (j * M.shape[1] + i) * WIDTH)


def _put(M: np.ndarray, j: int, i: int, pack: Pack) -> None:
    packs.store(M, (j * M.shape[1] + i) * WIDTH, pack)


def _dot(A: np.ndarray, a: int, B: np.ndarray, b: int, start: int, stop: int) -> Pack:
    """Column a of A times column b of B."""
    total = splat(0.0)
    for i in range(start, stop):
        total = fma(_get(A, a, i), _get(B, b, i), total)
    return total


def _add(A: np.ndarray, a: int, factor: Pack, B: np.ndarray, b: int, start: int, stop: int) -> None:
    """Add a multiple of column b of B to column a of A."""
    for i in range(start, stop):
        _put(A, a, i, fma(factor, _get(B, b, i), _get(A, a, i)))


def _mirror(M: np.ndarray, j: int, start: int, stop: int) -> tuple[Pack, Pack]:
    """Turn part of column j into x, where I - beta x x' maps it to (alpha, 0, ...)."""
    square, head = _dot(M, j, M, j, start, stop), _get(M, j, start)
    length = packs.sqrt(square)
    alpha = packs.select_less(head, 0.0, length, -length)
    _put(M, j, start, head - alpha)
    return alpha, 1.0 / (square - alpha * head + _TINY)


def _triangularise(M: np.ndarray, k: int, rows: int, columns: int) -> None:
    """Householder QR of the first k columns. Unlike LU, it needs no pivot order for each lane."""
    for c in range(k):
        alpha, beta = _mirror(M, c, c, rows)
        for j in range(c + 1, columns):
            _add(M, j, -beta * _dot(M, c, M, j, c, rows), M, c, c, rows)
        _put(M, c, c, alpha)


def _back_substitute(M: np.ndarray, k: int, columns: int) -> None:
    """Overwrite the columns after a k x k triangle by their solutions."""
    for c in range(k - 1, -1, -1):
        inverse = 1.0 / _get(M, c, c)
        for j in range(k, columns):
            solved = _get(M, j, c) * inverse
            _put(M, j, c, solved)
            _add(M, j, -solved, M, c, 0, c)


def _tridiagonalise(G: np.ndarray, size: int) -> None:
    """Reflect a symmetric matrix from both sides. Column `size` is scratch."""
    for c in range(size - 2):
        alpha, beta = _mirror(G, c, c + 1, size)
        for j in range(c + 1, size):
            _put(G, size, j, beta * _dot(G, j, G, c, c + 1, size))
        _add(G, size, -0.5 * beta * _dot(G, size, G, c, c + 1, size), G, c, c + 1, size)
        for j in range(c + 1, size):
            _add(G, j, -_get(G, c, j), G, size, c + 1, size)
            _add(G, j, -_get(G, size, j), G, c, c + 1, size)
        _put(G, c, c + 1, alpha)


def _top_eigenvalue(G: np.ndarray, size: int) -> Pack:
    """The largest eigenvalue of a tridiagonal Gram matrix, by Laguerre's method from its trace."""
    z = splat(1e-30)
    for i in range(size):
        z += _get(G, i, i) * (1 + 1e-9)
    for _ in range(100):
        # The determinant of z - G is a product of pivots. `slope` and `bend` are a pivot's first
        # and second derivatives in z, each divided by the pivot.
        inverse = slope = bend = first = second = coupling = splat(0.0)
        least = z
        for i in range(size):
            pull = coupling * coupling * inverse
            pivot = z - _get(G, i, i) - pull
            least, inverse = packs.minimum(least, pivot), 1.0 / pivot
            slope, bend = (
                (1.0 + pull * slope) * inverse,
                pull * (bend - 2.0 * slope * slope) * inverse,
            )
            first, second = first + slope, second + slope * slope - bend
            coupling = _get(G, i, i + 1)
        spread = packs.sqrt(packs.maximum((size - 1) * (size * second - first * first), splat(0.0)))
        step = packs.select_less(0.0, least, size / (first + spread), 0.0)
        z -= step
        if packs.largest(packs.select_less(1e-10 * z, step, 1.0, 0.0)) == 0:
            break
    return z


def _squared_norm(H: np.ndarray, k: int, n: int, G: np.ndarray, spare: np.ndarray) -> Pack:
    """The squared spectral norm of Z = H[:k, k:], from the smaller of Z'Z and ZZ'."""
    size, wide = min(k, n - k), k < n - k
    if wide:
        for j in range(n - k):
            for i in range(k):
                _put(spare, i, j, _get(H, k + j, i))
    for a in range(size):
        for b in range(a + 1):
            entry = _dot(spare, a, spare, b, 0, n - k) if wide else _dot(H, k + a, H, k + b, 0, k)
            _put(G, a, b, entry)
            _put(G, b, a, entry)
    _tridiagonalise(G, size)
    return _top_eigenvalue(G, size)


@kernel
def _compare(
    features: np.ndarray,
    scales: np.ndarray,
    advance: np.ndarray,
    r: np.ndarray,
    discounts: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> None:
    """One QR for each set of features, and one K = Q' S P S^-1 Q for all discounts."""
    basis, K, H, G, spare, vectors = scratch
    k, n = features.shape[1:3]
    for space in range(len(features)):
        # Triangularising [S Phi, I] leaves row i of Q in column k + i.
        for i in range(n):
            for j in range(k):
                _put(basis, j, i, _get(scales, space, i) * _get(features[space], j, i))
            for j in range(n):
                _put(basis, k + j, i, splat(1.0 if i == j else 0.0))
        _triangularise(basis, k, n, k + n)
        for chain in range(len(r)):
            _transform(basis, k, scales, space, advance[chain], K, spare, H)
            for d, discount in enumerate(discounts):
                # Column 0 of `vectors` is u, in rows k onwards, and column 1 is Z u.
                value = 0.0
                vectors[0] = 0.0
                for i in range(n - 1, -1, -1):
                    moving = discount * advance[chain, i] if i < n - 1 else 0.0
                    value = (r[chain, i] + moving * value) / (1 - discount + moving)
                    _add(vectors, 0, _get(scales, space, i) * value, basis, k + i, k, n)
                best = _dot(vectors, 0, vectors, 0, k, n)
                for method, rows in enumerate((k, n)):
                    for j in range(n):
                        for i in range(rows):
                            _put(H, j, i, (1.0 if i == j else 0.0) - discount * _get(K, j, i))
                    _triangularise(H, k, rows, n)
                    _back_substitute(H, k, n)
                    vectors[1] = 0.0
                    for j in range(k, n):
                        _add(vectors, 1, _get(vectors, 0, j), H, j, 0, k)
                    error = packs.sqrt(1.0 + _dot(vectors, 1, vectors, 1, 0, k) / best)
                    bound = packs.sqrt(1.0 + _squared_norm(H, k, n, G, spare))
                    packs.store(out[0, d, method, chain], space * WIDTH, error)
                    packs.store(out[1, d, method, chain], space * WIDTH, bound)


def _transform(
    basis: np.ndarray,
    k: int,
    scales: np.ndarray,
    space: int,
    advance: np.ndarray,
    K: np.ndarray,
    Q: np.ndarray,
    moved: np.ndarray,
) -> None:
    """K = Q' S P S^-1 Q. Each row of P has only two entries, so S P S^-1 Q is cheap."""
    n = len(advance)
    for i in range(n):
        following, share = (i + 1, advance[i]) if i < n - 1 else (i, 0.0)
        onward = share * _get(scales, space, i) / _get(scales, space, following)
        for j in range(n):
            here = _get(basis, k + i, j)
            _put(Q, j, i, here)
            _put(moved, j, i, fma(onward, _get(basis, k + following, j), (1 - share) * here))
    for j in range(n):
        for i in range(n):
            _put(K, j, i, _dot(Q, i, moved, j, 0, n))
