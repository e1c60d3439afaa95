"""Random lists of steps. Each step is checked against NumPy on the results that the daemon gave for those before it."""

import numpy as np
import pytest
from dtypes import COMPUTABLE, is_complex, is_integer
from networks import SEED, assert_within_bound, native_type, random_array, widened

EXTENTS = [1, 3, 8, 21, 50]
OTHER_DTYPES = {"f16": "f32", "bf16": "f32", "f32": "f64", "f64": "f32", "c64": "f32", "c128": "c64", "i64": "i32"}


class Graph:
    """Of matrices. An operand is a name and a way to see it."""

    def __init__(self, rng, client, dtype):
        self.rng, self.client, self.dtype = rng, client, dtype
        self.steps, self.inputs, self.stored, self.shapes, self.checks = [], {}, {}, {}, []
        self.estimates = {}

    def new_array(self, shape, dtype):
        name = f"x{len(self.shapes)}"
        array = np.asarray(random_array(self.rng, shape, dtype), order=self.rng.choice(["C", "F"]))
        if self.rng.random() < 0.4:
            self.client.put(name, array)
            self.stored[name] = array
        else:
            self.inputs[name] = array
        self.shapes[name], self.estimates[name] = shape, array
        return name

    def operand(self, rows=None, cols=None, dtype=None):
        """Its JSON, its shape, and a function of all arrays that gives its values."""
        rng = self.rng
        # An i8 step's result is an i32, which the next could not always hold.
        names = [name for name in self.shapes if dtype != "i8" or name.startswith("x")]
        names = [name for name in names if self.shapes[name][0] >= (rows or 1) and self.shapes[name][1] >= (cols or 1)]
        if not names or rng.random() < 0.25:
            shape = tuple(int(extent or rng.choice(EXTENTS)) for extent in (rows, cols))
            names = [self.new_array(shape, self.dtype)]
        name = names[-1] if rng.random() < 0.6 else rng.choice(names)
        height, width = self.shapes[name]
        shape = (rows or height, cols or width)
        if shape == (height, width) and rng.random() < 0.8:
            return name, shape, lambda arrays: arrays[name]
        step, left = int(rng.choice([1, -1])), int(rng.integers(0, width - shape[1] + 1))
        offset = left + (0 if step == 1 else (height - 1) * width)
        view = {"name": name, "shape": shape, "strides": [step * width, 1], "offset": offset}
        return view, shape, lambda arrays: arrays[name][::step][: shape[0], left : left + shape[1]]

    def add_step(self):
        rng = self.rng
        dtype = OTHER_DTYPES.get(self.dtype, self.dtype) if rng.random() < 0.15 else self.dtype
        dtype = self.dtype if is_complex(self.dtype) and not is_complex(dtype) else dtype
        op = rng.choice(["matmul", "matmul", "add", "einsum"])
        factors = [self.operand(dtype=dtype)]
        for _ in range(2 if op == "einsum" else 1):
            factors.append(self.operand(*(factors[0][1] if op == "add" else (factors[-1][1][1], None)), dtype=dtype))
        shape = (factors[0][1][0], factors[-1][1][1])
        rough = [factor[2](self.estimates).astype(complex) for factor in factors]
        product = rough[0] if op == "add" else np.linalg.multi_dot(rough)
        # Keeps results near 1, and so within f16's range.
        alpha = 1 if is_integer(dtype) else 0.75 * 2.0 ** -int(np.frexp(abs(product).max() + 1)[1] - 1)
        step = {"op": str(op), "as": f"r{len(self.steps)}", "dtype": dtype, "alpha": alpha}
        if op == "einsum":
            step.update(equation="ij,jk,kl", operands=[factor[0] for factor in factors])
        else:
            step.update(a=factors[0][0], b=factors[1][0])
        c = self.operand(1, shape[1]) if op != "add" and rng.random() < 0.4 else None
        if c:
            step["c"] = c[0]
        if not (is_integer(dtype) or is_complex(dtype)) and rng.random() < 0.3:
            step["activation"] = str(rng.choice(["relu", "gelu"]))
        out_dtype = "i32" if dtype == "i8" else dtype

        def check(arrays):
            def terms(transform):
                values = [transform(widened(factor[2](arrays), dtype)) for factor in factors]
                if op == "add":
                    return alpha * values[0] + values[1]
                product = values[0] @ values[1] if op == "matmul" else values[0] @ values[1] @ values[2]
                return alpha * product + (transform(widened(c[2](arrays), out_dtype)) if c else 0)

            depth = sum(factor[1][1] for factor in factors[:-1]) + 4
            assert_within_bound(arrays[step["as"]], terms, depth, dtype, out_dtype, step.get("activation"))

        self.steps.append(step)
        estimate = alpha * product + (rough[1] if op == "add" else c[2](self.estimates).astype(complex) if c else 0)
        estimate = np.maximum(estimate.real, 0) if "activation" in step else estimate
        self.shapes[step["as"]], self.estimates[step["as"]] = shape, np.zeros(shape) if is_integer(dtype) else estimate
        self.checks.append(check)


@pytest.mark.parametrize("dtype", COMPUTABLE)
def test_random_graphs_agree_with_numpy(client, dtype):
    device = client.devices()[0]["id"]  # the same bits are promised only to a caller who names it
    for case in range(12):
        rng = np.random.default_rng([SEED, list(COMPUTABLE).index(dtype), case])
        graph = Graph(rng, client, dtype)
        for _ in range(rng.integers(2, 9)):
            graph.add_step()
        print(case, graph.steps)
        kept_steps = [{**step, "store": f"kept.{step['as']}", "ttl_s": 60} for step in graph.steps]
        client.steps(kept_steps, graph.inputs, device=device)
        results = {step["as"]: client.matrix(f"kept.{step['as']}").get() for step in graph.steps}
        for check in graph.checks:
            check({**graph.inputs, **graph.stored, **results})

        # With nothing kept, results share their buffers by lifetime.
        found = client.steps(graph.steps, graph.inputs, device=device, verify=case % 4 == 0)
        last = results[graph.steps[-1]["as"]]
        assert (found.dtype, found.shape, found.tobytes()) == (last.dtype, last.shape, last.tobytes())
        assert found.dtype == native_type("i32" if graph.steps[-1]["dtype"] == "i8" else graph.steps[-1]["dtype"])
