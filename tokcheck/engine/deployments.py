"""Open what --serve names, for the jobs that run a rule which compares with it."""

from collections.abc import Iterator

from tokcheck.batch.job import FileJob
from tokcheck.collectors.served import ServedPrompts
from tokcheck.core.finding import Skipped
from tokcheck.engine.observer import Observer
from tokcheck.engine.plan import Plan
from tokcheck.targets.servers.deployment import Deployment, load_deployment

_VOCABULARY = "serve/vocabulary-differs"


def with_deployments(plan: Plan, observer: Observer) -> Plan:
    opened: dict[object, Deployment] = {}

    def serving(job: FileJob) -> FileJob:
        model, settings = job.context.model, job.context.settings
        if not model or not any(isinstance(each, ServedPrompts) for each in job.collectors):
            return job
        if (key := (model, settings.serve)) not in opened:
            opened[key] = load_deployment(settings, model, observer.resolving)
        return job.collecting(ServedPrompts(opened[key]))

    return plan.changing(serving)


def unseen_weights(plan: Plan) -> Iterator[Skipped]:
    """Say where a Modelfile names a model that is not at hand, as it is not before training."""
    for job in plan.checked:
        for each in job.collectors:
            deployment = each.deployment if isinstance(each, ServedPrompts) else None
            if deployment and deployment.modelfile and not (deployment.gguf or deployment.folder):
                reason = (
                    f"the FROM line of {deployment.path} names {deployment.modelfile.origin}, "
                    "which is not a local file or folder"
                )
                yield from [Skipped(_VOCABULARY, reason)] * (_VOCABULARY in job.reported)
