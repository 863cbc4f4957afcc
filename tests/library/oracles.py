"""Slow, obvious versions of what the library computes, and the data the tests share."""

import tracemalloc

import numpy as np
from scipy.spatial.distance import cdist


def gaussian(n, d, seed=0):
    return np.random.default_rng(seed).standard_normal((n, d))


def brute_cosine(H):
    H = np.asarray(H, dtype=np.float64)
    return 1 - cdist(H, H, "cosine")


def brute_neighbors(H, k):
    cosines = brute_cosine(H)
    np.fill_diagonal(cosines, -np.inf)
    found = []
    for _ in range(k):
        lowest_tied = (cosines >= cosines.max(axis=1, keepdims=True) - 1e-12).argmax(axis=1)
        cosines[np.arange(len(cosines)), lowest_tied] = -np.inf
        found.append(lowest_tied)
    return np.stack(found, axis=1)


def brute_distortion(H, H2, k, queries=None):
    queries = np.arange(len(H)) if queries is None else np.asarray(queries)
    change = np.abs(brute_cosine(H) - brute_cosine(H2))
    np.fill_diagonal(change, np.nan)
    before, after = brute_neighbors(H, k)[queries], brute_neighbors(H2, k)[queries]
    sets = [(set(a), set(b)) for a, b in zip(before, after, strict=True)]
    return {
        "mean_abs_delta_cos": np.nanmean(change[queries]),
        "jaccard": np.mean([len(a & b) / len(a | b) for a, b in sets]),
        "replaced": np.mean([len(a - b) / k for a, b in sets]),
        "top1_flip_rate": np.mean(before[:, 0] != after[:, 0]),
    }


def peak_mib(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
