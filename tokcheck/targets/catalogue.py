"""Choose a run's target from those that rules/targets and the config describe."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tokcheck.core.errors import TokcheckError, did_you_mean
from tokcheck.core.settings.declared import FileSettings
from tokcheck.core.shipped import overridden, read_shipped, shipped_targets
from tokcheck.core.targets import Offer, Target
from tokcheck.io.prepared import PreparedFolder
from tokcheck.targets.export import Export
from tokcheck.targets.services.export import UploadExport
from tokcheck.targets.services.uploads import FORMATS
from tokcheck.targets.trainers.exports import FactoryExport, IdsExport, MlxExport
from tokcheck.tasks.task import Task

_EXPORTS: dict[str, type[Export]] = {
    "axolotl": IdsExport,
    "llamafactory": FactoryExport,
    "unsloth": IdsExport,
    "mlx": MlxExport,
}
_DEFAULT = "trl"


def all_targets(settings: FileSettings) -> Iterator[Target]:
    """Load every target, each with the model that the settings name if it offers that."""
    return (_load(name, settings) for name in _names(settings))


def target_for(settings: FileSettings) -> Target:
    """Choose the target. With no --target, a model that only a service has implies that service."""
    name, names = (settings.target or _implied_service(settings) or _DEFAULT).lower(), _names(settings)
    if name not in names:
        meant = next((each.name for each in all_targets(settings) if name in each.known_as), name)
        advice = did_you_mean(meant, names)
        raise TokcheckError(f'Unknown target "{name}": choose from {", ".join(names)}.{advice}')
    target = _load(name, settings)
    if target.service and target.is_closed and settings.model and not target.model:
        model, models = settings.model, target.service.models
        advice = did_you_mean(model, models) or " A Hub id includes the owner." * (not settings.target)
        raise TokcheckError(
            f'{target.label} has no model "{model}": choose from {", ".join(models)}.{advice}'
        )
    return target


def target_for_task(target: Target, task: Task[Any], is_encoder: bool, is_named: bool) -> Target:
    """Give the trainer of a task that SFTTrainer's habits say nothing about. A service stays as it is."""
    if target.service or (task.has_token_loss and not is_encoder):
        return target
    if is_encoder and not is_named:
        target = target_for(FileSettings(target=task.trainer or "transformers"))
    return replace(target, default_max_length=None, masks_padding_by_id=False)


def export_for(
    target: Target,
    settings: FileSettings,
    is_rewritten: bool = False,
    is_raw: bool = False,
    task: str = "sft",
) -> Export:
    """Choose the form in which the target takes its data."""
    if not target.upload:
        # Unsloth hands the rows of other tasks to TRL's trainers.
        is_as_trl = target.name == "unsloth" and task != "sft"
        kind = Export if is_as_trl else _EXPORTS.get(target.name, Export)
        return kind(target, settings, is_rewritten, is_raw)
    if (name := target.upload.format) not in FORMATS:
        raise TokcheckError(f'An upload cannot have the format "{name}": choose from {", ".join(FORMATS)}.')
    return UploadExport(target, settings, is_rewritten, is_raw)


def _implied_service(settings: FileSettings) -> str | None:
    model = (settings.model or "/").lower()
    if "/" in model or Path(settings.model or "").exists():
        return None
    makers = (each for each in all_targets(settings) if each.service and model.startswith(each.service.makes))
    return next((each.name for each in makers), None)


def at_its_service(prepared: PreparedFolder, settings: FileSettings) -> FileSettings:
    """Check a prepared folder for the target that it was written for, unless another is named.

    A model that can be downloaded is never taken from here: the gate compares it with the job's.
    """
    if prepared.target not in shipped_targets() or settings.target not in (None, prepared.target):
        return settings
    target = target_for(FileSettings(target=prepared.target))
    if target.is_closed and settings.model in (None, prepared.model):
        return replace(settings, target=prepared.target, model=prepared.model)
    if (target.upload or target.name in _EXPORTS) and not target.is_closed and not _implied_service(settings):
        return replace(settings, target=prepared.target)
    return settings


def _names(settings: FileSettings) -> list[str]:
    return sorted({*shipped_targets(), *settings.run.targets})


def _load(name: str, settings: FileSettings) -> Target:
    shipped = read_shipped(f"targets/{name}.toml") if name in shipped_targets() else {"label": name}
    target = overridden(shipped, settings.run.targets.get(name, {}), Target, f"targets.{name}")
    offers = target.service.models if target.service else {}
    for model, offer in offers.items():
        if offer.upload and target.service and offer.upload not in target.service.uploads:
            raise TokcheckError(
                f'The config sets upload = "{offer.upload}" for {model}, '
                f"but {name} has no upload of that name."
            )
    return replace(target, name=name, model=_offered(settings.model, offers) if settings.model else None)


def _offered(model: str, offers: dict[str, Offer]) -> str | None:
    """Find a service's own name for a model."""
    # OpenAI names a tuned model ft:BASE:OWNER:SUFFIX:ID, and it can be tuned further.
    name = (model.split(":")[1] if model.startswith("ft:") else Path(model).name).lower()
    exact = (key for key in offers if key.lower() in (name, model.lower()))
    aliased = (key for key, offer in offers.items() if any(fnmatchcase(name, each) for each in offer.aliases))
    return next(exact, None) or next(aliased, None)
