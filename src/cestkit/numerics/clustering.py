"""Groups of like rows, in time that grows almost linearly with their number."""

import numpy as np

_MOST_BRANCHES = 40


def like_groups(features: np.ndarray, size: float, rng: np.random.Generator) -> list[np.ndarray]:
    """Row indices in groups of about `size`, by k-means applied again within each cluster."""
    groups, waiting = [], [np.arange(len(features))]
    while waiting:
        members = waiting.pop()
        wanted = round(len(members) / size)
        count = wanted if wanted <= _MOST_BRANCHES else min(_MOST_BRANCHES, -(-wanted // (_MOST_BRANCHES // 2)))
        if count < 2:
            groups.append(members)
            continue
        labels = _k_means(features[members], count, rng).astype(np.uint8)
        parts = np.split(members[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])
        parts = [part for part in parts if len(part)]
        (waiting if count < wanted and len(parts) > 1 else groups).extend(parts)
    return groups


def _k_means(features: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Labels from a few rounds on a sample: the groups need to be alike, not optimal."""

    def nearest(points: np.ndarray) -> np.ndarray:
        score = points @ centers.T
        score -= np.square(centers).sum(1) / 2
        return score.argmax(1)

    sample = features[rng.choice(len(features), min(len(features), 40 * count), replace=False)]
    centers = sample[:count]
    for _ in range(3):
        member = (nearest(sample)[:, None] == np.arange(count)).astype(features.dtype)
        centers = (member.T @ sample + 1e-3 * centers) / (member.sum(0)[:, None] + 1e-3)
    return nearest(features)
