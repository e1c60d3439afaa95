"""The service that one would write instead of matmuld: aiohttp over NumPy, or over PyTorch on a GPU.

usage: service.py numpy|torch

It answers the benchmark's requests in the daemon's own forms. It views bodies in place, replies without a copy,
keeps weights on the device and logs nothing.
"""

import io
import json
import socket
import sys
import warnings

import aiohttp
import numpy as np
from aiohttp import web


class OnNumpy:
    def __init__(self):
        self.name = f"NumPy {np.__version__}"
        self.dtypes = {"f32": np.float32, "f64": np.float64}

    def view(self, data, dtype):
        if dtype not in self.dtypes:
            raise web.HTTPUnprocessableEntity(text=f"NumPy has no {dtype}")
        return np.frombuffer(data, self.dtypes[dtype])

    def to_bytes(self, result):
        return result.data.cast("B")


class OnTorch:
    def __init__(self):
        import torch

        warnings.filterwarnings("ignore", message="The given buffer is not writable")
        self.torch = torch
        self.name = f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}"
        self.dtypes = {"bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}

    def view(self, data, dtype):
        return self.torch.frombuffer(data, dtype=self.dtypes[dtype]).cuda()

    def to_bytes(self, result):
        return result.cpu().view(self.torch.uint8).numpy().data.cast("B")


class Service:
    def __init__(self, library):
        self.library = library
        self.stored = {}

    async def store(self, request):
        array = np.load(io.BytesIO(await request.read()))
        dtype = {2: "bf16", 4: "f32", 8: "f64"}[array.itemsize]
        self.stored[request.match_info["name"]] = self.library.view(array.tobytes(), dtype)
        return web.Response(status=201)

    async def matmul(self, request):
        query = request.query
        body = await request.read()
        if "m" not in query:
            operands = json.loads(body)
            return web.json_response({"data": (np.array(operands["a"]) @ np.array(operands["b"])).tolist()})
        m, n, k = int(query["m"]), int(query["n"]), int(query["k"])
        values = self.library.view(body, query["dtype"])
        b = self.stored[query["b"]] if "b" in query else values[m * k :]
        b = b.reshape(n, k).T if "trans_b" in query else b.reshape(k, n)
        return web.Response(body=self.library.to_bytes(values[: m * k].reshape(m, k) @ b))


def main():
    service = Service(OnTorch() if sys.argv[1] == "torch" else OnNumpy())
    app = web.Application(client_max_size=2**31)
    app.add_routes([web.post("/v1/matmul", service.matmul), web.put("/v1/matrices/{name}", service.store)])
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"aiohttp {aiohttp.__version__} over {service.library.name}", file=sys.stderr)
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    web.run_app(app, sock=listener, access_log=None, print=None)


if __name__ == "__main__":
    main()
