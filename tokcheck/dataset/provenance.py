"""Fill in the manifest of a prepared folder."""

from dataclasses import dataclass
from typing import Any

import msgspec

from tokcheck import __version__
from tokcheck.commands.outcome import Outcome
from tokcheck.core.settings.declared import OPTIONS, flattened
from tokcheck.engine.executors.dispatch import mapped
from tokcheck.engine.findings import storable
from tokcheck.engine.plan import FileJob, Plan
from tokcheck.io.manifest import Fingerprints, Input, Manifest, hash_files
from tokcheck.model.fingerprints import fingerprint_model


@dataclass(frozen=True)
class Provenance:
    """The hashes of what went in."""

    inputs: list[str]
    fingerprints: Fingerprints | None

    @staticmethod
    def of(plan: Plan) -> "Provenance":
        model = plan.files[0].context.model
        inputs = list(mapped(plan, _hash_of, None, [job.source.files for job in plan.checked]))
        return Provenance(inputs, fingerprint_model(model) if model and not model.hosted else None)


def _hash_of(shared: None, *files: str) -> str:
    return hash_files(*files)


def manifest_of(outcome: Outcome, plan: Plan, provenance: Provenance, files: dict[str, str]) -> Manifest:
    written, totals, model = outcome.written, outcome.as_left, plan.files[0].context.model
    assert written is not None
    common = _settings(plan.files[0])
    specs = (model.base, model.training) if model else ()
    return Manifest(
        tokcheck=__version__,
        model=storable(model.name) if model else None,
        commits={each.reference.name: each.commit for each in specs if each.commit},
        max_length=outcome.max_length,
        fingerprints=provenance.fingerprints,
        format=plan.output_format,
        splits=written.splits,
        ledger=written.ledger,
        edits_by_rule=dict(sorted(written.edits_by_rule.items())),
        rejected_by_rule=dict(sorted(written.rejected_by_rule.items())),
        input_tokens=outcome.as_read.tokens if outcome.as_read else None,
        tokens=totals.tokens if totals else None,
        supervised_tokens=totals.supervised if totals else None,
        tokens_are_estimates=outcome.is_estimate,
        cost=msgspec.to_builtins(outcome.cost),
        settings=common,
        inputs=[
            Input(
                path=storable(job.source.path),
                sha256=digest,
                rows=len(file.rows),
                settings={name: value for name, value in _settings(job).items() if value != common[name]},
            )
            for job, file, digest in zip(plan.checked, outcome.files, provenance.inputs, strict=True)
        ],
        files=files,
    )


def _settings(job: FileJob) -> dict[str, Any]:
    values = msgspec.to_builtins(flattened(job.context.settings)) | {
        "target": job.context.target.name,
        "fixes": sorted(job.fixes),
    }
    # The folder must be the same whatever the incidental ones are.
    return {
        name: each for name, each in values.items() if not (name in OPTIONS and OPTIONS[name].is_incidental)
    }
