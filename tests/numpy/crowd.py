"""Several callers send one random request at once, each with its own values. Each must get what it would alone."""

import copy
import json
import random
import re
import uuid

import numpy as np
import oracle
from cases import random_values
from dtypes import COMPUTABLE, Array
from exchange import REQUEST_OPTIONS, Exchange, Refusal, option_text

ADDENDS = ("c", "mask")  # which may differ between a batch's members even if they are stored


def shared_job_count(client):
    return int(re.search(rb"^matmuld_jobs_shared_total (\d+)", client.call("GET", "/metrics")[1], re.MULTILINE)[1])


def refill(generator, array, flavour, shape=None):
    """Other values, which repeat along the same axes."""
    shape = shape or array.values.shape
    distinct = [extent if stride or not extent else 1 for extent, stride in zip(shape, array.values.strides)]
    return Array(array.dtype, np.broadcast_to(random_values(generator, array.dtype, distinct, flavour), shape))


def make_exact(generator, step):
    """A batch keeps no results between steps for the oracle, so steps are compared with themselves. That takes
    values that round alike in any order."""
    for name in ("alpha", "beta", "activation", "metric"):
        step.options.pop(name, None)
    step.flavour = "whole"
    step.operands = {name: refill(generator, array, "whole") for name, array in step.operands.items()}


def has_free_rows(case, stored):
    ranks = [array.values.ndim for name, array in case.operands.items() if name != "mask"]
    is_plain = case.route in ("matmul", "search") and ranks == [2, 2] and "trans_a" not in case.options
    return is_plain and id(case.operands["a"]) not in stored and case.shape[0] > 1


def vary(rng, generator, case, stored, is_alone):
    """One caller's form of the case. If it is no step, its top_k and number of rows may differ too."""
    own = copy.copy(case)
    own.options = dict(case.options)
    own.operands = {
        name: array if id(array) in stored else refill(generator, array, case.flavour)
        for name, array in case.operands.items()
    }
    if is_alone and "top_k" in case.options:
        own.options["top_k"] = rng.randint(1, case.options["top_k"])
    if is_alone and has_free_rows(case, stored):
        a, own.shape = case.operands["a"], (rng.randint(1, case.shape[0]), case.shape[1])
        own.operands["a"] = refill(generator, a, case.flavour, (own.shape[0], a.values.shape[1]))
    return own


class Member(Exchange):
    """One caller. All draw the same numbers for their layouts, so that their requests match."""

    def __init__(self, client, seed, cases, stored):
        super().__init__(client, random.Random(seed), cases[-1])
        self.cases, self.stored, self.may_store = cases, stored, False

    def new_name(self):
        self.names.append(f"crowd_{uuid.uuid4().hex}")
        return self.names[-1]

    def choose(self, *ways):
        return super().choose(*(way for way in ways if way != "name" or self.may_store))

    def json_operand(self, array):
        self.may_store = any(array is case.operands.get(name) for case in self.cases for name in ADDENDS)
        return self.stored.get(id(array)) or super().json_operand(array)

    def part(self, array):
        return option_text(self.stored[id(array)]).encode() if id(array) in self.stored else super().part(array)

    def write(self, is_async):
        if len(self.cases) > 1:
            self.query = {name: value for name, value in self.query.items() if name in REQUEST_OPTIONS}
            route, body, headers = "steps", json.dumps({"steps": self.json_steps(self.cases)}).encode(), {}
        else:
            route, (body, headers) = self.case.route, self.multipart_body()
        self.is_async = is_async
        self.query.update({"format": "raw", "async": is_async})
        self.message = self.client.message("POST", self.path(route), body, headers)

    def read(self):
        """A refusal is returned, since the other callers' replies must still be read."""
        try:
            return self.result(*self.collect(*self.client.receive(), self.is_async), "raw")
        except Refusal as refusal:
            return refusal


class Storer(Exchange):
    def choose(self, *ways):
        return super().choose(*(["name"] if "name" in ways else ways))


def send_together(members):
    for member in members:
        member.client.send(member.message[:-1])
    for member in members:
        member.client.send(member.message[-1:])
    results = [member.read() for member in members]
    for result in results:
        if isinstance(result, Refusal):
            raise result
    return results


def check(member, alone, together):
    values = [result[0].values for result in (alone, *together)]
    if "device" in member.query and len({each.tobytes() for each in values}) > 1:
        raise oracle.Mismatch("a request that names its device got other bits than alone")
    if len(member.cases) == 1:
        for result in together:
            oracle.check(member.case, [result])
        return
    expected, *others = (each.astype(complex) for each in values)
    if np.isfinite(expected).all() and any(
        (abs(x - expected) > abs(expected).max(initial=0) / 64).any() for x in others
    ):
        raise oracle.Mismatch(f"steps gave {expected} alone, and {others} in a crowd")


def run(storer, clients, cases):
    """`storer` holds what the callers share."""
    rng = storer.rng
    generator = np.random.default_rng(rng.getrandbits(64))
    if rng.random() < 0.8:
        del cases[-1].options["device"]
    for step in cases if len(cases) > 1 else []:
        make_exact(generator, step)
    stored = {
        id(array): storer.json_operand(array)
        for case in cases
        for name, array in case.operands.items()
        if name not in case.links and array.dtype in COMPUTABLE and rng.random() < (0.15 if name == "a" else 0.7)
    }
    seed = rng.getrandbits(64)
    members = [
        Member(client, seed, [vary(rng, generator, case, stored, len(cases) == 1) for case in cases], stored)
        for client in clients
    ]
    try:
        for member in members:
            member.write(is_async=rng.random() < 0.1)
        # The first batch of a kind may only have its kernels built.
        first = send_together(members)
        alone = [send_together([member])[0] for member in members]
        for member, own, *together in zip(members, alone, first, send_together(members)):
            storer.kernel = member.kernel
            check(member, own, together)
    finally:
        for member in members:
            storer.names += member.names
        storer.notes += members[0].notes
