"""Which ways of training to price: the one that the settings ask for, and the others that are known."""

from msgspec.structs import replace

from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.declared import FileSettings
from tokcheck.core.targets import Target
from tokcheck.targets.catalogue import all_targets
from tokcheck.targets.pricing.estimate import Estimate, Workload, add_inference, rate
from tokcheck.targets.pricing.gpus import Rent, chosen_gpu, gpu_estimate, known_gpus
from tokcheck.targets.pricing.services import service_estimate


def main_estimate(target: Target, work: Workload, settings: FileSettings) -> Estimate:
    """For the summary and --budget."""
    if asked := _asked_for(target, work, settings):
        return asked[0]
    return service_estimate(next(each for each in all_targets(settings) if each.stands_in), work, settings)


def all_estimates(target: Target, work: Workload, settings: FileSettings) -> list[Estimate]:
    """What the settings ask for comes first, then the other services and GPUs, each from the cheapest."""
    asked = _asked_for(target, work, settings)
    if settings.target and asked:
        return asked
    # A given price is for the option that was asked for, and says nothing of the others.
    plain = replace(settings, run=replace(settings.run, price_per_million=None, price_per_hour=None))
    others = []
    for each in all_targets(plain) if not settings.target else ():
        is_alike = each.service and each.is_closed == target.is_closed and each.name != target.name
        can_be_priced = each.model if each.is_closed else each.model or work.size
        if is_alike and can_be_priced and each.offer.encoding == target.offer.encoding:
            others.append(service_estimate(each, work, plain))
    if not target.service and (work.size or not (asked or others)):
        gpu = chosen_gpu(settings.run)
        others += (_on_gpu(name, work, plain) for name in known_gpus(plain.run) if name != gpu)
    priced = [each for each in others if each.usd is not None]
    return asked + sorted(priced, key=lambda each: (bool(each.gpu), each.fits_in_memory is False, each.usd))


def _asked_for(target: Target, work: Workload, settings: FileSettings) -> list[Estimate]:
    if target.service:
        return [service_estimate(target, work, settings)]
    asked = (
        []
        if settings.run.price_per_million is None
        else [_flat(settings.run.price_per_million, work, settings)]
    )
    gpu = chosen_gpu(settings.run)
    return [*asked, _on_gpu(gpu, work, settings)] if gpu else asked


def _flat(price: float, work: Workload, settings: FileSettings) -> Estimate:
    epochs = settings.run.epochs or 1
    billed = round(work.tokens() * epochs)
    usd = round(billed * price / 1e6, 6)
    estimate = Estimate(
        target="custom",
        label="At your price",
        billed_tokens=billed,
        billed_tokens_low=billed,
        billed_tokens_high=billed,
        tokens_are_estimates=work.is_estimate,
        epochs=epochs,
        price_per_million=price,
        usd=usd,
        usd_low=usd,
        usd_high=usd,
        assumptions=[f"{rate(price)} per million, as given, for every token within the limit, prompts too"],
    )
    add_inference(estimate, work, None, settings.run)
    return estimate


def _on_gpu(name: str, work: Workload, settings: FileSettings) -> Estimate:
    if work.size is None:
        raise TokcheckError("The model's size is not in its files: give it with --params, as in --params 8B.")
    gpu, given = known_gpus(settings.run)[name], settings.run.price_per_hour
    rent = gpu.price if given is None else Rent(low=given, source="--price-per-hour")
    return gpu_estimate(name, gpu, work, work.size, settings.run, rent)
