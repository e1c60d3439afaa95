"""`DASHBOARD.json HOST:PORT`: fails unless that Prometheus answers each of the dashboard's queries with numbers."""

import http.client
import json
import math
import sys
from pathlib import Path
from urllib.parse import urlencode


def has_numbers(connection, query):
    connection.request("GET", "/api/v1/query?" + urlencode({"query": query.replace("$__rate_interval", "20s")}))
    series = json.load(connection.getresponse()).get("data", {}).get("result")
    return bool(series) and all(math.isfinite(float(one["value"][1])) for one in series)


def main():
    panels = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    connection = http.client.HTTPConnection(sys.argv[2], timeout=30)
    empty = [query for query in queries if not has_numbers(connection, query)]
    if empty or not queries:
        sys.exit("No data for:\n" + "\n".join(empty))


if __name__ == "__main__":
    main()
