"""A search's reply against NumPy in f64."""

import json
import urllib.error
import urllib.request

import numpy as np

METRICS = ["dot", "cosine", "l2"]


def post(client, route, body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return json.load(opener.open(client.url + route, json.dumps(body).encode()))
    except urllib.error.HTTPError as error:
        return json.load(error)


def true_scores(query, rows, metric):
    """Larger is better. The second array scales the rounding errors."""
    if metric == "l2":
        distances = ((rows - query) ** 2).sum(axis=1)
        return -distances, distances
    lengths = np.linalg.norm(rows, axis=1) * np.linalg.norm(query) if metric == "cosine" else np.ones(len(rows))
    lengths[lengths == 0] = 1
    return rows @ query / lengths, np.abs(rows) @ np.abs(query) / lengths


def eligible_rows(count, mask=None, labels=None, label=None, within=slice(None)):
    """For one query. A filter may end early."""
    keeps = np.zeros(count, bool)
    keeps[within] = True
    for passes in (None if mask is None else np.asarray(mask) != 0, None if labels is None else labels == label):
        if passes is not None:
            keeps &= np.pad(passes, (0, count - len(passes)))
    return np.flatnonzero(keeps)


def check(client, queries, rows, top_k=10, metric="dot", mask=None, is_exact=False, stored=None, **options):
    scores, indices = client.search(queries, stored or rows, top_k=top_k, metric=metric, mask=mask, **options)
    assert scores.shape == indices.shape == (len(queries), top_k)
    assert scores.dtype == (np.float64 if rows.dtype == np.float64 else np.float32) and indices.dtype == np.int64
    allowance = 0 if is_exact else (rows.shape[1] + 8) * np.finfo(scores.dtype).eps
    labels = np.asarray(options["labels"]) if "labels" in options else None
    wanted, wide_rows = np.broadcast_to(options.get("label"), len(queries)), rows.astype(np.float64)
    answers = list(zip(queries.astype(np.float64), -scores if metric == "l2" else scores, indices, wanted))
    for query, got, chosen, label in answers[:3] + answers[:2:-13]:
        eligible = eligible_rows(len(rows), mask, labels, label, options.get("within", slice(None)))
        count = min(top_k, len(eligible))
        assert (chosen[count:] == -1).all() and (got[count:] == -np.inf).all()
        got, chosen = got[:count], chosen[:count]
        truth, sizes = true_scores(query, wide_rows, metric)
        best = eligible[np.argsort(-truth[eligible], kind="stable")[:count]]
        assert len(set(chosen)) == count and np.isin(chosen, eligible).all()
        assert (np.lexsort((chosen, -got)) == np.arange(count)).all()
        assert (np.isnan(got) == np.isnan(truth[best])).all()
        assert not (np.abs(got - truth[chosen]) > allowance * sizes[chosen]).any()
        assert not (np.abs(truth[chosen] - truth[best]) > allowance * (sizes[chosen] + sizes[best])).any()
        is_certain = np.isnan(got) | is_exact
        assert (chosen == best)[is_certain].all()
    return scores, indices
