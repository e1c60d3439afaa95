"""What NumPy gets for a case in a wider type, and whether a result is within the accuracy bound of that."""

import math

import numpy as np
from dtypes import accumulator, convert, is_complex, is_integer, numpy_type, roundoff
from shapes import measure

WIDER = {"f32": np.float64, "f64": np.longdouble, "c64": np.complex128, "c128": np.clongdouble}
ACTIVATION_ULPS = 8
UNDERFLOW = 1e-30  # the bound does not hold for what is smaller
GATES = {
    "gelu": lambda x: np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "silu": lambda x: (1 + np.tanh(x / 2)) / 2,
}


class Mismatch(Exception):
    pass


def wide_operand(case, name):
    values = case.operands[name].values
    if case.route != "search":
        values = convert(values, case.out_dtype if name == "c" else case.dtype)
        values = values.astype(WIDER.get(accumulator(case.dtype), np.int64))
    else:
        values = convert(values, case.dtype) if name == "b" or "dtype" in case.options else values
        values = convert(values, case.out_dtype).astype(WIDER[case.out_dtype])
    transpose = case.options.get(f"trans_{name}")
    if transpose and values.ndim > 1:
        values = values.swapaxes(-1, -2)
    return np.conj(values) if transpose == "conj" else values


def size_of(values):
    """Sizes need few digits, and NumPy is quickest in f64."""
    return np.abs(np.asarray(values, complex if np.iscomplexobj(values) else float))


def scaled(scalar, values):
    """As in BLAS, a zero factor hides even a NaN."""
    return np.zeros_like(values) if scalar == 0 else np.multiply(np.array(scalar, values.dtype), values)


def einsum(equation, factors):
    """NumPy 1.24 can write out of bounds when an operand is empty."""
    if all(factor.size for factor in factors):
        return np.einsum(equation, *factors)
    return np.zeros(measure("einsum", [factor.shape for factor in factors], equation)[0], factors[0].dtype)


def evaluate(case, operands, transform):
    """The two terms of the result, with `transform` applied to every input."""
    factors = [transform(operands[name]) for name in case.factors]
    given = (case.options.get(name, 1) for name in ("alpha", "beta"))
    alpha, beta = (transform(complex(*scalar) if isinstance(scalar, list) else scalar) for scalar in given)
    if case.route == "add":
        return scaled(alpha, factors[0]), scaled(beta, factors[1])
    product = np.matmul(*factors) if case.route == "matmul" else einsum(case.options["equation"], factors)
    addend = scaled(beta, transform(operands["c"])) if "c" in operands else 0
    return scaled(alpha, product), addend


def expectation(case):
    """The exact result and each element's tolerance."""
    operands = {name: wide_operand(case, name) for name in case.operands}
    exact = np.asarray(np.add(*evaluate(case, operands, lambda values: values)))
    if is_integer(case.dtype):
        return exact.astype(numpy_type(case.out_dtype)), np.zeros(exact.shape, np.int64)
    product_size, addend_size = evaluate(case, operands, size_of)
    eps = 2 * roundoff(accumulator(case.dtype)) * (2 if is_complex(case.dtype) else 1)
    pairs = max(1, len(case.factors) - 1)
    # Sums of whole numbers are rounded only where alpha scales each of their blocks.
    blocks = 16 + (case.depth // 256 if "alpha" in case.options else 0)
    depth = min(case.depth, blocks) if case.flavour == "whole" else case.depth
    tolerance = (depth + 5 * pairs - 1) * eps * (product_size + addend_size) + UNDERFLOW
    if case.options.get("precision") == "tf32" and case.dtype in ("f32", "c64"):
        tolerance = tolerance + pairs * 2.0**-9 * product_size
    tolerance = tolerance + roundoff(case.out_dtype) * (abs(exact) + tolerance)
    tolerance = tolerance + (2.0**-25 if case.out_dtype == "f16" else 0)  # half the spacing of its subnormals
    activation = case.options.get("activation")
    if activation == "relu":
        exact = np.maximum(exact, 0)
    elif activation:  # whose slope is at most 1.13
        tolerance = 1.13 * tolerance + (ACTIVATION_ULPS * eps + roundoff(case.out_dtype)) * abs(exact)
        tolerance = tolerance + (2.0**-25 if case.out_dtype == "f16" else 0)
        exact = exact * GATES[activation](exact.astype(float))
    return np.asarray(exact), np.asarray(np.nan_to_num(tolerance, nan=0, posinf=0))


def search_expectation(case):
    """The same for a search's scores, of which larger is better."""
    queries, rows = wide_operand(case, "a"), wide_operand(case, "b")
    metric = case.options["metric"]
    share = (case.depth + 8) * 2 * roundoff(case.out_dtype) if case.flavour != "whole" or metric == "cosine" else 0
    if metric == "l2":
        gaps = queries[..., None, :] - rows
        size = np.einsum("...i,...i", gaps, gaps) if gaps.size else np.zeros(case.shape)
        exact = -size
    else:
        exact, size = queries @ rows.T, size_of(queries) @ size_of(rows).T
        share += 2.0**-9 if share and case.options.get("precision") == "tf32" else 0
    if metric == "cosine":
        lengths = np.linalg.norm(queries, axis=-1)[..., None] * np.linalg.norm(rows, axis=-1)
        exact, size = exact / np.where(lengths == 0, 1, lengths), np.full(exact.shape, 2.0)
    return exact, np.nan_to_num(share * size + (share and UNDERFLOW), nan=0, posinf=0)


def require(holds, what, *arrays):
    if not np.all(holds):
        index = tuple(np.argwhere(~np.asarray(holds))[0].tolist())
        values = ", ".join(str(array[index]) for array in arrays)
        raise Mismatch(f"{np.size(holds) - np.count_nonzero(holds)} {what}; the first is at {index}: {values}")


def check_values(case, found, exact, tolerance):
    if is_integer(case.out_dtype):
        require(found == exact, "integers differ (found, exact)", found, exact)
        return
    # Whether Inf or NaN comes out of complex products, or of factors that are summed first, depends on the order.
    if is_complex(case.dtype) or case.route == "einsum":
        same_non_finite = ~np.isfinite(found)
        if case.options.get("activation") == "relu":
            same_non_finite |= found == 0
            exact = np.where((exact == 0) & (tolerance == 0) & np.isnan(found), np.nan, exact)
    else:
        same_non_finite = (found == exact) | (np.isnan(found) & np.isnan(exact))
    overflows = np.isinf(found) & (abs(exact) + tolerance > np.finfo(found.dtype).max)
    close = (abs(found - exact) <= tolerance) | (overflows & (np.sign(found) == np.sign(exact)))
    holds = np.where(np.isfinite(exact), close, same_non_finite)
    require(holds, "elements are outside the bound (found, exact, tolerance)", found, exact, tolerance)


def check_top_k(case, found, indices, exact, tolerance):
    require((indices >= 0) & (indices < exact.shape[-1]), "indices are out of range", indices)
    check_values(case, found, *(np.take_along_axis(array, indices, -1) for array in (exact, tolerance)))
    before, after = found[..., :-1], found[..., 1:]
    is_tie = (before == after) | (np.isnan(before) & np.isnan(after))
    in_order = np.where(is_tie, indices[..., :-1] < indices[..., 1:], (before > after) | np.isnan(after))
    require(in_order, "values are out of order", before, after)
    left_out = np.ones(exact.shape, bool)
    np.put_along_axis(left_out, indices, False, -1)
    require(np.sum(~left_out, -1) == indices.shape[-1], "rows repeat an index")
    least = found[..., -1:]
    is_better = (exact - tolerance > least) | (np.isnan(least) & ~np.isnan(exact))
    if found.dtype.kind == "f":  # what overflows ties with -infinity
        is_better &= ~((least == -np.inf) & (exact - tolerance < -np.finfo(found.dtype).max))
    is_better |= (tolerance == 0) & (exact == least) & (np.arange(exact.shape[-1]) < indices[..., -1:])
    if case.route == "einsum":  # an Inf there may have come out as NaN
        is_better &= np.isfinite(exact) & ((exact != 0) | (tolerance != 0))
    require(~(left_out & is_better), "larger values were left out", exact)


def check_search(case, found, indices, exact, tolerance):
    eligible = case.operands["mask"].values != 0 if "mask" in case.operands else np.ones(exact.shape[-1], bool)
    count = min(np.count_nonzero(eligible), found.shape[-1])
    scores = -found if case.options["metric"] == "l2" else found
    require((indices[..., count:] == -1) & (scores[..., count:] == -np.inf), "places are not left empty")
    scores, indices = scores[..., :count], indices[..., :count]
    require(np.isin(indices, np.flatnonzero(eligible)), "indices are not those of eligible rows", indices)
    if case.options["metric"] == "cosine":
        require(~(abs(scores) > 1), "cosines are out of range", scores)
    if count:
        check_top_k(case, scores, (np.cumsum(eligible) - 1)[indices], exact[..., eligible], tolerance[..., eligible])


def check_result(case, found, indices, exact, tolerance):
    top_k = case.options.get("top_k")
    shape = (*exact.shape[:-1], top_k) if top_k else exact.shape
    if (found.dtype, found.values.shape) != (case.out_dtype, shape):
        raise Mismatch(f"the result is {found.dtype}{found.values.shape}, not {case.out_dtype}{shape}")
    if case.route == "search":
        check_search(case, found.values, indices, exact, tolerance)
    elif top_k:
        check_top_k(case, found.values, indices, exact, tolerance)
    else:
        check_values(case, found.values, exact, tolerance)


def check(case, results):
    """Raises Mismatch unless each of the results, an Array with its indices or None, is right, and they are alike."""
    exact, tolerance = search_expectation(case) if case.route == "search" else expectation(case)
    first, first_indices = results[0]
    check_result(case, first, first_indices, exact, tolerance)
    for found, indices in results[1:]:
        same = (found.values == first.values) | (np.isnan(found.values) & np.isnan(first.values))
        require(same & (indices == first_indices), "elements changed in the second run", found.values, first.values)
