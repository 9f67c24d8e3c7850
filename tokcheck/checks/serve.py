"""The serve/* rules compare training with what --serve names."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from tokcheck.checks.support.differences import first_difference
from tokcheck.checks.support.facts import DatasetFacts, FileFacts
from tokcheck.checks.support.samples import CHAT_MODEL, chat, rows
from tokcheck.checks.support.served_vocabulary import vocabulary_differences
from tokcheck.checks.support.stages import all_files
from tokcheck.collectors.endings import EndMarkers
from tokcheck.collectors.served import Difference, Found, Kind, ServedPrompts
from tokcheck.core.rule import CannotCheckError, Sample, Violation
from tokcheck.core.wording import count, listed, place_in_run, quoted
from tokcheck.targets.servers.deployment import Deployment

_TEMPLATE = (
    'TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}'
    '<|im_start|>assistant\n"""\n'
)
_STOP = "PARAMETER stop <|im_end|>\n"
_ADAPTER_STOP = (
    "Merge the adapter into its base model, and add the token's id to eos_token_id in the merged model's "
    "generation_config.json. An unmerged adapter is served with its base model's generation config."
)
_WRITTEN = (
    "Run `tokcheck prepare` without --serve, and deploy with the chat template or Modelfile that it writes."
)


def _served(*lines: str, answer: str = "Pong.", flags: str = CHAT_MODEL) -> Sample:
    row = chat("system: Be brief.", "user: Ping?", f"assistant: {answer}")
    return replace(rows(row, flags=flags), modelfile="".join(("FROM ./tuned.gguf\n", *lines)))


def _deployments(facts: DatasetFacts, rule: str) -> dict[Deployment, list[FileFacts]]:
    """Group the files that a rule runs on by what they are served with."""
    groups: dict[Deployment, list[FileFacts]] = {}
    for file in sorted(facts.files, key=lambda each: each.source.path):
        own = (each.deployment for each in file.job.collectors if isinstance(each, ServedPrompts))
        if rule in file.job.reported and (deployment := next(own, None)):
            groups.setdefault(deployment, []).append(file)
    return groups


def _found(files: list[FileFacts]) -> dict[Kind, tuple[Difference, str]]:
    """Give the first difference of each kind, and say which rows have one."""
    every: dict[Kind, list[tuple[FileFacts, Found]]] = {}
    for file in files:
        for kind, found in file.total(ServedPrompts).items():
            every.setdefault(kind, []).append((file, found))
    firsts = {}
    for kind, pairs in every.items():
        (file, found), total = pairs[0], sum(each.rows for _, each in pairs)
        place = place_in_run(file.source.path, found.place.row, found.place.line)
        firsts[kind] = found.first, f"{count(total, 'row')}, from {place}" if total > 1 else place
    return firsts


@all_files.rule(
    "serve/template-differs",
    "error",
    hint=_WRITTEN,
    failing=_served(_TEMPLATE.replace("<|im_end|>\n", "<|im_end|>"), _STOP),
    passing=_served(_TEMPLATE, _STOP),
    needs="model",
    applies="with --serve",
    collectors=(ServedPrompts(),),
)
def template_differs(facts: DatasetFacts) -> Iterator[Violation]:
    """The served model's template differs from the one used in training.

    The model then gets prompts that it never saw in training. tokcheck builds the prompt of every trained
    answer as the server named by --serve would, with its default system prompt and its BOS token, and
    compares it with the training row. A row that is already rendered must begin the way the server begins a
    request.

    A missing template is reported too. If a Modelfile has no TEMPLATE, Ollama guesses or inherits one. If
    tokcheck cannot render a Go template, the run fails. A saved tokenizer that appends EOS to every text is
    a warning, and a template that no longer supports tools is an info.
    """
    unknown = []
    for deployment, files in _deployments(facts, template_differs.id).items():
        found, path = _found(files), deployment.path
        if deployment.modelfile and not deployment.has_template:
            message = "It has no TEMPLATE, so Ollama chooses one, which may not be the one used in training"
            hint = (
                f"{_WRITTEN} If Ollama already has the model, save the output of `ollama show --modelfile` "
                "and check that file instead."
            )
            yield Violation(message, file=path, hint=hint, cause="no template")
            continue
        for kind, (difference, where) in found.items():
            if kind == "unknown":
                unknown.append(f"the template of {path} cannot be rendered here, since {difference.served}")
            elif kind != "cut":
                message, own = _described(difference, deployment)
                yield Violation(f"{message} ({where})", file=path, hint=own, cause=kind)
        yield from () if found else _beyond_the_rows(deployment)
    if unknown:
        raise CannotCheckError(*unknown)


def _beyond_the_rows(deployment: Deployment) -> Iterator[Violation]:
    """Report what would go wrong for a request that is not like the rows."""
    folder, path = deployment.folder, deployment.path
    if folder and folder.config.kind == "causal" and (after := folder.wrapping[1]):
        message = (
            f"Its tokenizer ends every text with {folder.reference.decode(after)}, so the model sees every "
            "prompt as finished"
        )
        hint = "Save the tokenizer with add_eos_token=False."
        yield Violation(message, file=path, severity="warning", hint=hint, cause="eos")
    own = deployment.trained.templates.values()
    if any("tools" in each for each in own) and deployment.has_template and not deployment.takes_tools:
        message = "Its template does not support tools, though the model's own template does"
        hint = "If the model will be given tools, serve it with the template used in training."
        yield Violation(message, file=path, severity="info", hint=hint, cause="tools")


def _described(difference: Difference, deployment: Deployment) -> tuple[str, str | None]:
    """Give the message for a difference, and a hint if it has its own."""
    if difference.kind == "no template":
        return "It has no chat template", None
    if difference.kind == "refused":
        return f"The server cannot accept such a row: {difference.served}", None
    trained, served = first_difference(difference.trained, difference.served)
    both = f"the server writes {served}, but training has {trained}"
    if difference.kind == "system":
        how = (
            "Set SYSTEM in the Modelfile to the system prompt used in training"
            if deployment.modelfile
            else "Serve with the template used in training"
        )
        return (
            f"The default system prompt differs: {both}",
            f"{how}, or give every row a system turn.",
        )
    if difference.kind == "bos":
        hint = (
            "Add or remove the BOS token in the served template. The server adds one itself if "
            "add_bos_token is set."
        )
        return f"The BOS token differs: {both}", hint
    return f"The prompts differ: {both}", None


@all_files.rule(
    "serve/missing-stop",
    "error",
    hint=(
        "Add the token's id to eos_token_id in generation_config.json. For a GGUF file, then convert the "
        "model again."
    ),
    failing=_served(_TEMPLATE),
    passing=_served(_TEMPLATE, _STOP),
    needs="model",
    applies="with --serve",
    collectors=(ServedPrompts(), EndMarkers()),
)
def missing_stop(facts: DatasetFacts) -> Iterator[Violation]:
    """The served model will not stop at the token that ends an answer.

    The model ends its answer, but the server keeps generating, often as the user. A model folder stops at
    the ids in its generation config, and a GGUF file at its EOS and end-of-turn tokens. Ollama also stops
    at each PARAMETER stop, and a Modelfile needs at least one. llama.cpp recognizes the usual markers by
    their text, so for one of those a GGUF file gets only a warning.
    """
    for deployment, files in _deployments(facts, missing_stop.id).items():
        path, modelfile, markers = deployment.path, deployment.modelfile, list(files[0].total(EndMarkers))
        has_none = bool(modelfile and not modelfile.stops and not modelfile.renderer)
        for marker in markers:
            if marker in deployment.stops and not has_none:
                continue
            stops = (
                "names no stop token"
                if has_none or not deployment.stops
                else f"stops only at {listed(sorted(deployment.stops))}"
            )
            violation = Violation(f"It {stops}, and answers end with {marker}", file=path, cause=marker)
            if modelfile:
                violation.hint = f'Add the line: PARAMETER stop "{marker}"'
            elif deployment.folder and deployment.folder.base.adapter:
                violation.hint = _ADAPTER_STOP
            elif deployment.is_known_stop(marker):
                violation.severity = "warning"
                violation.message += ", which llama.cpp knows by its text and other servers may not"
            yield violation


@all_files.rule(
    "serve/early-stop",
    "warning",
    hint="Remove that stop from the server's settings, and stop only at the token that ends a turn.",
    failing=_served(_TEMPLATE, _STOP, 'PARAMETER stop "###"', answer="### Reply\nPong."),
    passing=_served(_TEMPLATE, _STOP, 'PARAMETER stop "###"'),
    needs="model",
    applies="with --serve",
    collectors=(ServedPrompts(),),
)
def early_stop(facts: DatasetFacts) -> Iterator[Violation]:
    """The served model stops at text that occurs inside answers.

    A server ends generation at a stop string or stop token wherever it appears, so such answers are
    truncated. For example, gpt-oss writes <|end|> after its reasoning.
    """
    for deployment, files in _deployments(facts, early_stop.id).items():
        if found := _found(files).get("cut"):
            message = f"It stops at {quoted(found[0].served)}, which is inside an answer ({found[1]})"
            yield Violation(message, file=deployment.path, cause="cut")


@all_files.rule(
    "serve/vocabulary-differs",
    "error",
    hint=(
        "Save the tokenizer used in training into the model's folder. For a GGUF file, then convert the "
        "model again."
    ),
    failing=rows({"text": "Owls hunt."}, flags="--model google-t5/t5-small --serve openai-community/gpt2"),
    passing=rows({"text": "Owls hunt."}, flags="--model distilbert/distilgpt2 --serve openai-community/gpt2"),
    needs="model",
    applies="with --serve",
    collectors=(ServedPrompts(),),
)
def vocabulary_differs(facts: DatasetFacts) -> Iterator[Violation]:
    """The served model lacks a token used in training, or gives it another id.

    The model then reads and writes different tokens from those that it learned. The usual cause is an
    export that took the base model's tokenizer, without the added tokens. A GGUF file must also have the
    merges for those tokens, and mark the control tokens as control tokens. For a Modelfile, the file or
    folder that FROM names is compared.
    """
    for deployment in _deployments(facts, vocabulary_differs.id):
        for each in islice(vocabulary_differences(deployment), 1):
            subject = f"Its model, {deployment.modelfile.origin}," if deployment.modelfile else "It"
            yield Violation(f"{subject} {each}", file=deployment.path, cause="vocabulary")
