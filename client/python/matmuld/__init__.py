"""Client for matmuld: `Client(url).matmul(a, b)` multiplies NumPy arrays on the daemon's devices."""

from .client import Client as Client
from .client import Job as Job
from .client import Matrix as Matrix
from .errors import *  # noqa: F403
