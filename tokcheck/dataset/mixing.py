"""Say which sources make up each share of a mix, and what its shares and its budget count."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import absolute
from tokcheck.core.settings.declared import MixUnit
from tokcheck.core.settings.origins import origin_of
from tokcheck.core.wording import count, listed, storable
from tokcheck.engine.plan import Plan
from tokcheck.io.source import Source

UNIT_NAMES: dict[MixUnit, str] = {"supervised": "supervised token", "tokens": "token", "rows": "row"}


class Pool(NamedTuple):
    """These files are sampled together, to make up one share."""

    name: str
    files: list[int]
    share: float


class Mix(NamedTuple):
    pools: list[Pool]
    share_unit: MixUnit
    budget: int | None
    budget_unit: MixUnit


def plan_mix(plan: Plan) -> Mix | None:
    """Settle the mix, or give None if every row is to be written. Raises TokcheckError."""
    settings, context = plan.settings, plan.context
    if not settings.samples:
        return None
    if settings.tokens and settings.rows:
        raise TokcheckError("--tokens and --rows both set the size of the sample: give only one.")
    has_loss = plan.task.has_token_loss and not context.is_encoder
    usual: MixUnit = "supervised" if has_loss else "tokens"
    if settings.mix_by == "supervised" and not has_loss:
        raise TokcheckError("These rows have no supervised tokens to mix by: give --mix-by tokens or rows.")
    share_unit = settings.mix_by or (usual if settings.mix is not None or settings.tokens else "rows")
    budget_unit = "rows" if settings.rows else usual if share_unit == "rows" else share_unit
    if not context.model and (settings.tokens or share_unit != "rows"):
        other = "--rows" if settings.tokens else "--mix-by rows"
        raise TokcheckError(f"Tokens cannot be counted without a model: add --model, or use {other}.")
    return Mix(_pools(plan), share_unit, settings.tokens or settings.rows, budget_unit)


def _pools(plan: Plan) -> list[Pool]:
    mix, sources = plan.settings.mix, _as_their_origins([job.source for job in plan.checked])
    if mix is None:
        return [Pool("the data", list(range(len(sources))), 1)]
    # A split for evaluation is written whole, so it needs no share, unless it is all that there is.
    trained = [each for each in sources if not each.is_for_evaluation] or sources
    if not isinstance(mix, dict):
        paths = list(dict.fromkeys(each.named_by for each in trained))
        if len(mix) != len(paths):
            raise TokcheckError(
                f"--mix has {count(len(mix), 'share')} for {count(len(paths), 'path')} of training data "
                f"({listed(paths)}): give one for each, in their order."
            )
        mix, owners = dict(zip(paths, mix, strict=True)), [each.named_by for each in sources]
    else:
        owners = [max((key for key in mix if _covers(key, each)), key=len, default="") for each in sources]
    if lacking := [
        each.path for each, key in zip(sources, owners, strict=True) if key not in mix and each in trained
    ]:
        raise TokcheckError(f"`mix` has no share for {listed(lacking)}: add one, which may be 0.")
    if unused := [key for key in mix if key not in owners]:
        raise TokcheckError(
            f"`mix` has a share for {listed(unused)}, which is not among the input paths: "
            "correct the path, or remove the share."
        )
    if not (total := sum(mix.values())):
        raise TokcheckError("--mix has no share above 0.")
    return [
        Pool(storable(key), [at for at, owner in enumerate(owners) if owner == key], weight / total)
        for key, weight in mix.items()
    ]


def _as_their_origins(sources: list[Source]) -> list[Source]:
    """Put its source in the place of each file of mended rows, so that they have one share."""
    by_path = {str(absolute(Path(each.path))): each for each in sources}
    origins = (origin_of(Path(each.stream.file)) for each in sources)
    return [
        by_path.get(origin.source, each) if origin else each
        for each, origin in zip(sources, origins, strict=True)
    ]


def _covers(key: str, source: Source) -> bool:
    """Tell whether a key of the table names a source: itself, its file, its folder, or a glob."""
    if key in (source.named_by, source.path):
        return True
    pattern, file = str(absolute(Path(key))), absolute(Path(source.path.removesuffix(f"[{source.part}]")))
    return any(pattern == str(each) or fnmatchcase(str(each), pattern) for each in (file, *file.parents))
