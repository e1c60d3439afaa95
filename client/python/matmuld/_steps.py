"""A caller's list of steps as the body of /v1/steps."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._labels import check_labels
from ._options import option_texts

_OPERAND_KEYS = ("a", "b", "c", "mask", "labels", "label", "threshold")


def steps_document(
    steps: Sequence[Mapping[str, Any]], inputs: Mapping[str, Any], as_input: Callable[[Any], Any]
) -> dict[str, Any]:
    """Arrays and handles within steps become inputs too, so that each is sent once and no step's name hides one."""
    if not all(isinstance(step, Mapping) for step in steps):
        raise TypeError('steps must be a list of dicts, such as [{"op": "add", "a": x, "b": y}]')

    def is_json(operand: Any) -> bool:
        """A Python number stays plain, and so does not widen the operand that it meets."""
        return operand is None or type(operand) in (int, float) or isinstance(operand, (str, Mapping))

    all_inputs = {name: value if is_json(value) else as_input(value) for name, value in inputs.items()}
    taken = {*inputs, *(step.get("as") for step in steps)}
    fresh_names = (name for number in itertools.count() if (name := f"_input.{number}") not in taken)
    named: dict[int, tuple[str, Any]] = {}  # by id(), which holds while the operand is kept

    def refer_to(operand: Any) -> Any:
        if is_json(operand):
            return operand
        if id(operand) not in named:
            name = next(fresh_names)
            named[id(operand)], all_inputs[name] = (name, operand), as_input(operand)
        return named[id(operand)][0]

    results: set[str | None] = set()  # of earlier steps, whose names hide those of inputs

    def given(operand: Any) -> Any:
        return inputs.get(operand) if isinstance(operand, str) and operand not in results else operand

    def convert(step: Mapping[str, Any]) -> dict[str, Any]:
        factors = (step.get("a"), step.get("b")) if step.get("operands") is None else step["operands"]
        check_labels(step, [given(factor) for factor in factors], given(step.get("mask", step.get("c"))))
        results.add(step.get("as"))
        operands = {key: refer_to(step[key]) for key in _OPERAND_KEYS if key in step}
        if step.get("operands") is not None:
            operands["operands"] = [refer_to(operand) for operand in step["operands"]]
        return {**option_texts({key: value for key, value in step.items() if key not in operands}), **operands}

    return {"steps": [convert(step) for step in steps], "inputs": all_inputs}
