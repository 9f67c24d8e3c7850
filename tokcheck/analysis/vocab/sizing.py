"""Choose a vocabulary size from a sweep's curve, and say what each size costs in compute."""

import math
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

# Both are judgements, and neither was validated by training models.
NEAR_BEST = 0.01
MIN_MEDIAN_COUNT = 20
# GPT-2's proportions: a layer for each 64 of the width, and twelve times the width squared in a layer.
_PARAMETERS_PER_WIDTH_CUBED = 12 / 64
_USUAL_WIDTH = 768


class Score(Struct, frozen=True):
    """A score describes one vocabulary size. docs/how-to/vocabulary.md describes each field."""

    size: int
    r2: float | None
    slope: float | None
    bytes_per_token: float
    unknown_rate: float
    rare_share: float
    median_count: float
    embedding_parameters: int
    embedding_share: float
    # The cost of training on the same text, against the smallest size.
    relative_flops: float


class Architecture(Struct, frozen=True):
    """This describes the model that the vocabulary is for."""

    hidden_size: int
    # Without the embeddings, which change with the size.
    params: int
    is_tied: bool
    # The flags that were not given, and so were guessed.
    assumed: tuple[str, ...]

    @staticmethod
    def of(hidden_size: int | None, params: float | None, is_tied: bool) -> "Architecture":
        given = {"--hidden-size": hidden_size, "--params": params}
        fitting = 64 * max(1, round(math.cbrt(params / _PARAMETERS_PER_WIDTH_CUBED) / 64)) if params else None
        width = hidden_size or fitting or _USUAL_WIDTH
        body = round(params or _PARAMETERS_PER_WIDTH_CUBED * width**3)
        return Architecture(width, body, is_tied, tuple(flag for flag, value in given.items() if not value))

    def embedding_parameters(self, size: int) -> int:
        return size * self.hidden_size * (1 if self.is_tied else 2)

    def embedding_share(self, size: int) -> float:
        return self.embedding_parameters(size) / (self.params + self.embedding_parameters(size))

    def flops_per_token(self, size: int) -> int:
        """Count a token's FLOPs in training. Looking up an embedding is free, but the output layer is not."""
        return 6 * (self.params + size * self.hidden_size)


class Recommendation(Struct, frozen=True):
    # None when no size will do, and then `limited_by` says why.
    size: int | None
    limited_by: Literal["corpus size", "largest size", "embedding share"] | None
    # The smallest that is near the best R², and the largest whose median token is seen often enough.
    fit_size: int | None
    support_size: int | None


class PaperRule(Struct, frozen=True):
    size: int | None
    # None when the sizes ran out first.
    stopped_at: int | None
    epsilon: float
    patience: int
    # None for the sizes that the user gave.
    step: int | None


def grid(smallest: int, largest: int) -> list[int]:
    """List sizes of which each is about √2 times the last."""
    steps = round(2 * math.log2(largest / smallest))
    exact = (smallest * 2 ** (step / 2) for step in range(steps + 1))
    return [int(float(f"{size:.{2 if size < 1e5 else 3}g}")) for size in exact]


def recommend(
    scores: Sequence[Score], merges_ran_out: bool, max_embedding_share: float | None
) -> Recommendation:
    curve = {each.size: each.r2 for each in scores if each.r2 is not None}
    best = max(curve.values(), default=0)
    fit = min((size for size, r2 in curve.items() if r2 >= best - NEAR_BEST), default=None)
    support = max((each.size for each in scores if each.median_count >= MIN_MEDIAN_COUNT), default=None)
    if fit is None or support is None:
        return Recommendation(None, "corpus size", fit, support)
    size = min(fit, support)
    if max_embedding_share is not None:
        cap = max((each.size for each in scores if each.embedding_share <= max_embedding_share), default=None)
        if cap is None or cap < size:
            return Recommendation(cap, "embedding share", fit, support)
    # A curve that ends soon after its best may well have been rising still.
    ends_early = scores[-1].size < 2 * fit
    if support < fit or (ends_early and merges_ran_out):
        return Recommendation(size, "corpus size", fit, support)
    return Recommendation(size, "largest size" if ends_early else None, fit, support)


def paper_rule(
    curve: Sequence[tuple[int, float]], epsilon: float, patience: int, step: int | None = None
) -> PaperRule:
    """Stop after `patience` sizes running that fail to beat the best R² by more than `epsilon`."""
    chosen, best, failures = None, -math.inf, 0
    for size, r2 in curve:
        if r2 > best + epsilon:
            chosen, best, failures = size, r2, 0
        elif (failures := failures + 1) >= patience:
            return PaperRule(chosen, size, epsilon, patience, step)
    return PaperRule(chosen, None, epsilon, patience, step)
