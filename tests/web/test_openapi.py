"""Keeps /openapi.json true: Schemathesis's requests, every kind of reply, and what the daemon takes and refuses."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openapi_spec_validator
import pytest
import requests
import schemathesis
from conftest import PATIENCE_S
from schemathesis.specs.openapi import checks

HERE = Path(__file__).resolve().parent
CONFORMANCE = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
PRODUCT = {"a": [[1, 2, 3], [4, 5, 6]], "b": [[1, 2], [3, 4], [5, 6]]}


@pytest.fixture(scope="module")
def document(daemon):
    return daemon.get("/openapi.json").json()


@pytest.fixture(scope="module")
def expect(daemon, document):
    """Sends a request, and checks the reply against its status and the document."""
    schema = schemathesis.openapi.from_dict(document)

    def send(status, method, route, caller=daemon, name="m", job=None, **options):
        reply = caller.request(method, route.format(name=name, id=job), **options)
        assert reply.status_code == status, reply.text
        case = schema[route][method].Case(path_parameters={"name": name, "id": job})
        case.validate_response(reply, checks=CONFORMANCE)
        if reply.headers.get("Content-Type") == "application/problem+json":
            described = resolve(document, document["paths"][route][method.lower()]["responses"][str(status)])
            assert f"{reply.json()['code']}: " in described["description"]
        return reply

    return send


def resolve(document, node):
    while "$ref" in node:
        keys, node = node["$ref"].split("/")[1:], document
        for key in keys:
            node = node[key.replace("~1", "/")]
    return node


def operations(document):
    for path, item in document["paths"].items():
        for method, operation in resolve(document, item).items():
            if method != "parameters":
                yield method.upper(), path, operation


def query_parameters(document, operation):
    parameters = [resolve(document, parameter) for parameter in operation.get("parameters", [])]
    return {each["name"]: resolve(document, each["schema"]) for each in parameters if each["in"] == "query"}


def listed_words(detail):
    return re.split(", | or ", re.search("must be (.*), not", detail)[1])


def test_it_is_valid_openapi(document):
    openapi_spec_validator.validate(document, cls=openapi_spec_validator.OpenAPIV31SpecValidator)


def test_its_routes_are_the_daemons(document, daemon):
    """Each route of the daemon gets an entry, which lacks a summary until someone has described it."""
    methods = {}
    for method, path, operation in operations(document):
        assert operation["summary"] and operation["responses"], (method, path)
        methods.setdefault(path, set()).add(method)
    for path, described in methods.items():
        allowed = daemon.options(path.format(name="m", id="0" * 32)).headers["Allow"]
        assert set(allowed.split(", ")) - {"HEAD", "OPTIONS"} == described, path


def test_each_operation_has_a_route_a_step_and_an_example_that_runs(document, daemon, expect):
    detail = daemon.post("/v1/steps", json={"steps": [{"op": "?"}]}).json()["detail"]
    schemas = document["components"]["schemas"]
    assert listed_words(detail) == schemas["StepOp"]["enum"]
    job_fields = set(schemas["Steps"]["properties"])
    for name in schemas["StepOp"]["enum"]:
        body = document["paths"][f"/v1/{name}"]["post"]["requestBody"]["content"]["application/json"]
        alone = expect(200, "POST", f"/v1/{name}", json=body["example"]).json()
        as_step = expect(200, "POST", "/v1/steps", json={"steps": [{"op": name, **body["example"]}]}).json()
        assert alone["data"] == as_step["data"]
        fields = set(resolve(document, body["schema"])["properties"])
        assert set(body["example"]) <= fields - job_fields <= set(schemas["Step"]["properties"])


def test_it_knows_which_routes_need_a_token(document, guarded_daemon, expect):
    for method, path, operation in operations(document):
        status = 200 if operation.get("security") == [] else 401
        expect(status, method, path, guarded_daemon, job="0" * 32, headers={"Authorization": None})


def test_its_options_are_the_daemons(document, daemon):
    names = {name for *_, operation in operations(document) for name in query_parameters(document, operation)}
    for method, path, operation in operations(document):
        if path.startswith("/v1") and ("requestBody" in operation or operation["operationId"] == "getMatrix"):
            replies = {name: daemon.request(method, path.format(name="m"), params={name: "?"}).text for name in names}
            taken = {
                name
                for name in names
                if not re.search("does not apply|unknown option|takes no|but no|belongs in", replies[name])
            }
            assert set(query_parameters(document, operation)) == taken, path


def test_its_words_are_the_daemons(document, daemon):
    for path in ("/v1/matmul", "/v1/search"):
        for name, schema in query_parameters(document, document["paths"][path]["post"]).items():
            if "enum" in schema:
                assert listed_words(daemon.post(path, params={name: "?"}).json()["detail"]) == schema["enum"]


def test_it_names_every_field(document, daemon):
    """The schemas stay open, so that replies may grow; validation alone would not notice a new field."""
    status = daemon.get("/v1/status").json()
    result = daemon.post("/v1/matmul?top_k=1", json=PRODUCT)
    examples = {
        "Status": status,
        "Limits": status["limits"],
        "Device": daemon.get("/v1/devices").json()["devices"][0],
        "Result": result.json(),
        "Timings": result.json()["timings"],
        "Matrix": daemon.post("/v1/matrices/fields/rows", json=[1]).json(),
        "Problem": daemon.get("/nowhere").json(),
    }
    for name, example in examples.items():
        assert set(example) <= set(document["components"]["schemas"][name]["properties"]), name
    headers = set(result.headers) - {"Date", "Content-Type", "Content-Length"}
    assert headers == set(document["components"]["responses"]["Result"]["headers"])


def test_results_conform_in_every_format(expect):
    """Generated operands seldom fit together, so the successes are spelled out."""
    file = io.BytesIO()
    np.save(file, np.eye(2))
    for route, query in (
        ("/v1/matmul", {}),
        ("/v1/add", {}),
        ("/v1/search", {}),
        ("/v1/einsum", {"equation": "ij,ij"}),
    ):
        expect(200, "POST", route, params=query, data=file.getvalue() * 2)
        expect(200, "POST", route, params=query, files={"a": file.getvalue(), "b": "[[1, 2], [3, 4]]"})
    expect(200, "POST", "/v1/matmul", params={"m": 1, "n": 1, "k": 2, "dtype": "f64"}, data=bytes(32))
    expect(200, "POST", "/v1/einsum", json={"equation": "i,i,i", "operands": [[1], [2], [3]]})
    expect(200, "POST", "/v1/steps", files={"steps": '[{"op": "add", "a": "x", "b": 1}]', "x": file.getvalue()})
    expect(200, "POST", "/v1/add", json={"a": ["NaN", "-Infinity"], "b": 1})
    expect(201, "PUT", "/v1/matrices/{name}", data=file.getvalue())
    expect(200, "PUT", "/v1/matrices/{name}", json={"data": [[1, 2]], "dtype": "c64"})
    for form in ("json", "base64", "npy", "raw", "none"):
        expect(200, "POST", "/v1/matmul", params={"format": form, "top_k": 1}, json=PRODUCT)
        expect(200, "GET", "/v1/matrices/{name}", params={"format": form})
    expect(200, "POST", "/v1/matmul", params={"format": "csv"}, files={"a": "1,2\n", "b": "3\n4\n"})
    archive = io.BytesIO()
    np.savez(archive, np.eye(2))
    for status in (201, 200):
        expect(status, "PUT", "/v1/matrices/{name}", data=archive.getvalue())
    expect(200, "POST", "/v1/matmul", params={"store": "m"}, json=PRODUCT)
    expect(200, "POST", "/v1/matrices/{name}/rows", json=[[1, 2]])
    expect(200, "PUT", "/v1/matrices/{name}/rows", params={"at": "0"}, json=[[1, 2]])
    expect(304, "GET", "/v1/matrices/{name}", headers={"If-None-Match": "*"})
    expect(412, "DELETE", "/v1/matrices/{name}", headers={"If-Match": '"x"'})
    expect(200, "GET", "/v1/matrices")
    expect(204, "DELETE", "/v1/matrices/{name}")
    tensors = [{"name": name, "datatype": "FP64", "shape": [1, 1], "data": [2]} for name in "ab"]
    for binary in (False, True):
        body = {"id": "x", "inputs": tensors, "parameters": {"binary_data_output": binary, "top_k": 1}}
        expect(200, "POST", "/v2/models/matmul/infer", json=body)


def test_jobs_and_errors_conform(expect):
    for timeout_ms, state, status in ((PATIENCE_S * 1000, "done", 200), (1e-6, "failed", 504)):
        job = expect(202, "POST", "/v1/matmul", json={**PRODUCT, "async": True, "timeout_ms": timeout_ms}).json()["id"]
        assert expect(200, "GET", "/v1/jobs/{id}", job=job, params={"wait_ms": 1e6}).json()["state"] == state
        expect(status, "GET", "/v1/jobs/{id}/result", job=job)
        expect(204, "DELETE", "/v1/jobs/{id}", job=job)
    expect(400, "POST", "/v1/matmul", json={**PRODUCT, "trans_a": True})
    expect(404, "POST", "/v1/matmul", json={**PRODUCT, "b": "absent"})
    expect(403, "POST", "/v1/matmul", headers={"Origin": "https://example.com"})
    expect(413, "POST", "/v1/add", json={"a": {"data": [1], "shape": [10**9], "strides": [0]}, "b": 1})
    expect(415, "POST", "/v1/matmul", headers={"Content-Encoding": "br"})
    expect(422, "POST", "/v1/matmul", json={**PRODUCT, "device": 99})


def test_generated_requests(daemon, tmp_path):
    """EXAMPLES sets how many each operation gets, and SEED which. TEST_EXHAUSTIVE adds every boundary value."""
    command = [sys.executable, "-m", "schemathesis.cli", "--config-file", HERE / "schemathesis.toml", "run"]
    command += [f"{daemon.url}/openapi.json", "--seed", os.environ.get("SEED", "1")]
    command += ["--max-examples", os.environ.get("EXAMPLES", "30")]
    command += ["--phases", "examples,coverage,fuzzing" if os.environ.get("TEST_EXHAUSTIVE") else "examples,fuzzing"]
    ran = subprocess.run(command, cwd=tmp_path, env={**os.environ, "no_proxy": "*"}, check=False)
    assert ran.returncode == 0
    assert daemon.get("/readyz").status_code == requests.codes.ok
