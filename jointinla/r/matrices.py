"""Dense and sparse matrices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from jointinla.r import values as v
from jointinla.r.calling import as_function, builtin
from jointinla.r.conditions import RError, Unsupported, warn
from jointinla.r.tables import as_table
from jointinla.r.values import Kind, Names
from jointinla.r.vectors import labels, rep


@builtin("matrix")
def matrix(data: Any = v.NA, nrow: Any = None, ncol: Any = None, byrow: bool = False, dimnames: Any = None) -> Any:
    kind = Kind.TEXT if v.is_factor(data) else v.kind_of(data)
    flat = v.cells(data, kind)
    rows, columns = (None if size is None else v.count(size, "each of nrow and ncol") for size in (nrow, ncol))
    if rows is None:
        rows = -(-len(flat) // (columns or 1))
    if columns is None:
        columns = -(-len(flat) // (rows or 1))
    if len(flat) and (size := rows * columns) % len(flat):
        warn(f"data length {len(flat)} does not fit a matrix of {size} cells")
    flat = v.recycle(flat, v.check_size(rows * columns))
    made = v.make(flat.reshape(rows, columns).ravel("F") if byrow else flat, kind, None, (rows, columns))
    return made if dimnames is None else with_dimnames(made, dimnames)


@builtin("dimnames<-")
def with_dimnames(x: Any, value: Any) -> Any:
    if not isinstance(x, np.ndarray) or x.ndim != 2:
        raise Unsupported("only a dense matrix takes dimnames")
    given = [None, None] if value is None else [*v.elements(value), None]
    rows, columns = (None if names is None else list(v.texts(names)) for names in given[:2])
    if any(names is not None and len(names) != size for names, size in zip((rows, columns), x.shape, strict=True)):
        raise RError("length of 'dimnames' not equal to array extent")
    return v.make(v.cells(x), v.kind_of(x), None, x.shape, (rows, columns))


def shape_of(x: Any) -> tuple[int, int] | None:
    x = as_table(x)
    return x.shape if v.is_frame(x) or v.is_matrix(x) else None


@builtin("t")
def transpose(x: Any) -> Any:
    if sparse.issparse(x := v.as_matrix(x)):
        return x.T
    return v.make(np.asarray(x).ravel("C"), v.kind_of(x), None, x.shape[::-1], v.dimnames_of(x)[::-1])


def bind_columns(items: Sequence[Any], tags: Names) -> Any:
    """Vectors and matrices side by side."""
    given = list(zip(tags or [""] * len(items), items, strict=True))
    given = [(tag, x) for tag, x in given if v.is_matrix(x) or v.length(x)]
    if not given:
        return None
    heights = {x.shape[0] for _, x in given if v.is_matrix(x)} or {max(v.length(x) for _, x in given)}
    if len(heights) > 1:
        raise RError(f"the matrices to bind have different sizes: {sorted(heights)}")
    (rows,) = heights
    if any(rows % v.length(x) for _, x in given if not v.is_matrix(x)):
        warn("the size of the result is not a multiple of a vector's length")
    blocks = [x if v.is_matrix(x) else _column(x, rows, tag) for tag, x in given]
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block, dtype=float) for block in blocks], "csr")
    kind, shape = max(map(v.kind_of, blocks)), (rows, sum(block.shape[1] for block in blocks))
    v.check_size(shape[0] * shape[1])
    row_names = next((names for block in blocks if (names := v.dimnames_of(block)[0])), None)
    names = [name for block in blocks for name in v.dimnames_of(block)[1] or [""] * block.shape[1]]
    flat = np.concatenate([v.cells(block, kind) for block in blocks])
    return v.make(flat, kind, None, shape, (row_names, names if any(names) else None))


def _column(x: Any, rows: int, tag: str) -> Any:
    dimnames = v.names_of(x) if v.length(x) == rows else None, [tag]
    return v.make(v.recycle(v.cells(x), rows), v.kind_of(x), None, (rows, 1), dimnames)


def operand(x: Any) -> Any:
    """A matrix of floats, for NumPy or SciPy."""
    x = v.as_matrix(x)
    return sparse.csr_array(x, dtype=float) if sparse.issparse(x) else v.numbers(x).reshape(x.shape, order="F")


def _labelled(x: Any, rows: Names, columns: Names) -> Any:
    return x if sparse.issparse(x) else v.make(x.ravel("F"), Kind.NUMBER, None, x.shape, (rows, columns))


@builtin("%*%", python="matmul")
def matmul(x: Any, y: Any) -> Any:
    a, b = operand(x), operand(y)
    if shape_of(x) is None and a.shape[0] == b.shape[0]:
        a = a.T
    if shape_of(y) is None and a.shape[1] == 1:
        b = b.T
    if a.shape[1] != b.shape[0]:
        raise RError("non-conformable arguments")
    if not (sparse.issparse(a) and sparse.issparse(b)):
        v.check_size(a.shape[0] * b.shape[1])
    return _labelled(a @ b, v.dimnames_of(x)[0], v.dimnames_of(y)[1])


@builtin("diag")
def diag(x: Any = 1, nrow: Any = None, ncol: Any = None) -> Any:
    if v.is_matrix(x := as_table(x)):
        rows, columns = v.dimnames_of(x)
        return v.make(operand(x).diagonal().copy(), Kind.NUMBER, rows if rows == columns else None)
    if nrow is None and v.length(x) == 1:
        x, nrow = 1, x
    height = v.length(x) if nrow is None else v.count(nrow, "nrow")
    width = height if ncol is None else v.count(ncol, "ncol")
    v.check_size(height * width)
    made = np.zeros((height, width))
    np.fill_diagonal(made, v.recycle(v.numbers(x), min(height, width)))
    names = v.names_of(x) if height == width == v.length(x) else None
    return _labelled(made, names, names)


@builtin("Diagonal")
def sparse_diagonal(n: Any = None, x: Any = 1) -> Any:
    return sparse.diags_array(v.recycle(v.numbers(x), v.length(x) if n is None else v.count(n, "n")), format="csr")


@builtin("sparseMatrix")
def sparse_matrix(i: Any, j: Any, *, x: Any = None, dims: Any = None, symmetric: bool = False) -> Any:
    rows, columns = v.numbers(i) - 1, v.numbers(j) - 1
    if len(rows) != len(columns) or not ((rows >= 0) & (columns >= 0)).all():
        raise RError("i and j must be positive, and of one length")
    sizes = [rows.max(initial=-1) + 1, columns.max(initial=-1) + 1] if dims is None else list(v.numbers(dims))
    shape = tuple(v.check_size(max(sizes) if symmetric else size) for size in sizes)
    entries = v.recycle(v.numbers(1 if x is None else x), len(rows))
    made = sparse.csr_array((entries, (rows.astype(int), columns.astype(int))), shape)
    if symmetric:
        if (rows < columns).any() and (rows > columns).any():
            raise RError("a symmetric matrix takes the entries of one triangle")
        made = made + made.T - sparse.diags_array(made.diagonal())
    return made.sign() if x is None else made


@builtin("Matrix")
def any_matrix(data: Any = v.NA, nrow: Any = None, ncol: Any = None, byrow: bool = False, *, sparse: Any = None) -> Any:
    made = as_table(data) if shape_of(data) else matrix(data, nrow, ncol, byrow)
    return as_sparse(made) if sparse else made


@builtin("inla.as.sparse")
def as_sparse(A: Any) -> Any:
    return sparse.csr_array(operand(A))


@builtin("bdiag")
def block_diagonal(*items: Any) -> Any:
    blocks = v.elements(items[0]) if len(items) == 1 and isinstance(items[0], v.List | v.NamedList) else items
    return sparse.block_diag([as_sparse(block) for block in blocks], "csr")


@builtin("kronecker", "%x%", python="kronecker")
def kronecker(X: Any, Y: Any) -> Any:
    a, b = operand(X), operand(Y)
    v.check_size(a.size * b.size)  # of a sparse matrix, the entries that it stores
    return sparse.kron(a, b, "csr") if sparse.issparse(a) or sparse.issparse(b) else np.kron(a, b)


@builtin("outer")
def outer(X: Any, Y: Any, FUN: Any = "*") -> Any:
    shape = v.length(X), v.length(Y)
    made = v.value(as_function(FUN)(rep(X, shape[1]), rep(Y, each=shape[0])))
    return v.make(v.cells(made), v.kind_of(made), None, shape, (v.names_of(X), v.names_of(Y)))


def _decomposed(decompose: Callable[..., Any], *matrices: Any) -> Any:
    try:
        return decompose(*(v.dense(operand(x)) for x in matrices))
    except np.linalg.LinAlgError as error:
        raise RError(str(error)) from None


@builtin("solve")
def solve(a: Any, b: Any = None) -> Any:
    rows, columns = v.dimnames_of(a)
    if _decomposed(lambda x: np.linalg.cond(x, 1), a) > 1 / np.finfo(float).eps:
        raise RError("system is computationally singular")
    if b is None:
        return _labelled(_decomposed(np.linalg.inv, a), columns, rows)
    solved = _decomposed(np.linalg.solve, a, b)
    return (
        _labelled(solved, columns, v.dimnames_of(b)[1]) if shape_of(b) else v.make(solved[:, 0], Kind.NUMBER, columns)
    )


def _margin(axis: int, mean: bool, x: Any, na_rm: bool = False) -> Any:
    if shape_of(x) is None:
        raise RError("'x' must be a matrix or a data frame")
    table = operand(x := v.as_matrix(as_table(x)))
    counts = table.shape[axis]
    if na_rm:
        missing = np.isnan(table := v.dense(table))
        table, counts = np.where(missing, 0, table), counts - missing.sum(axis)
    return v.make(table.sum(axis) / (counts if mean else 1), Kind.NUMBER, v.dimnames_of(x)[1 - axis])


def _grid(x: Any) -> Any:
    v.check_size(v.length(x := v.as_matrix(x)))
    return np.indices(x.shape) + 1.0


for _axis, _side in enumerate(("col", "row")):
    builtin(f"{_side}Sums")(functools.partial(_margin, _axis, False))
    builtin(f"{_side}Means")(functools.partial(_margin, _axis, True))

builtin("dim")(lambda x: None if (shape := shape_of(x)) is None else np.array(shape, float))
builtin("nrow")(lambda x: (shape_of(x) or (None, None))[0])
builtin("ncol")(lambda x: (shape_of(x) or (None, None))[1])
builtin("NROW")(lambda x: (shape_of(x) or (v.length(x), 1))[0])
builtin("NCOL")(lambda x: (shape_of(x) or (v.length(x), 1))[1])
builtin("rownames", "row.names")(lambda x: labels(v.dimnames_of(x)[0]))
builtin("colnames")(lambda x: labels(v.dimnames_of(x)[1]))
builtin("dimnames")(lambda x: v.List(map(labels, names)) if any(names := v.dimnames_of(x)) else None)
builtin("as.matrix")(lambda x: v.dense(v.as_matrix(as_table(x))))
builtin("crossprod")(lambda x, y=None: matmul(transpose(x), x if y is None else y))
builtin("tcrossprod")(lambda x, y=None: matmul(v.as_matrix(x), transpose(x if y is None else y)))
builtin("chol")(lambda x: _labelled(_decomposed(lambda a: np.linalg.cholesky(a.T).T, x), *v.dimnames_of(x)))
builtin("det")(lambda x: _decomposed(np.linalg.det, x))
builtin("row")(lambda x: _grid(x)[0])
builtin("col")(lambda x: _grid(x)[1])
builtin("lower.tri")(lambda x, diag=False: np.subtract(*_grid(x)) + bool(diag) > 0)
builtin("upper.tri")(lambda x, diag=False: np.subtract(*_grid(x)) - bool(diag) < 0)
