"""The task/* rules check that it is clear what the data is to train."""

from collections.abc import Iterator

from tokcheck.checks.support.facts import FileFacts
from tokcheck.checks.support.samples import CHAT_MODEL, rows
from tokcheck.checks.support.stages import files
from tokcheck.core.rule import Violation
from tokcheck.tasks.inference import model_role

_KINDS = {
    "encoder": "an encoder, which writes no text",
    "embedder": "an embedding model",
    "scorer": "a reranker, which gives a pair one score",
    "classifier": "a classifier",
    "tagger": "a tagger",
}
_EXCHANGE = {"prompt": "Do owls hunt?", "completion": " At night."}
_REVIEW = {"text": "A fine film.", "label": "good"}


@files.rule(
    "task/ambiguous",
    "error",
    hint="Choose the task with --task.",
    failing=rows(_REVIEW, flags=CHAT_MODEL),
    passing=rows(_REVIEW, flags=f"{CHAT_MODEL} --task classification"),
    essential=True,
)
def ambiguous(file: FileFacts) -> Iterator[Violation]:
    """Two tasks fit the columns, and would give different datasets.

    A label beside a text may be a class for a classifier, or an answer for a chat model to write. A short
    answer beside a prompt may be an answer to learn, or a reference for a reward function. Until you
    choose, the rows are checked for the task that the summary names, and `prepare` writes nothing.
    """
    if doubt := file.converter.doubt:
        yield Violation(doubt.message, hint=doubt.hint)


@files.rule(
    "task/other-model",
    "warning",
    hint="Name a model of the right kind, or say what the rows are for with --task.",
    failing=rows(_EXCHANGE, flags="--model google-bert/bert-base-uncased"),
    passing=rows(_EXCHANGE, flags="--model google-t5/t5-small"),
)
def other_model(file: FileFacts) -> Iterator[Violation]:
    """The model is the wrong kind for the task that was detected.

    For example, an encoder cannot write answers, and a reranker produces no embeddings. Most often,
    tokcheck did not recognize the label column and so detected the wrong task. This is not reported when
    --task names the task.
    """
    context, row_format = file.context, file.converter.row_format
    role, task = model_role(context.model), context.task_name
    if not row_format or context.settings.task or context.prepared or role in (None, "generator"):
        return
    # Any encoder can go on learning from plain text, and can be given a head that scores answers.
    is_text = row_format.loss == "stored" or (row_format.loss == "text" and role == "encoder")
    is_scored = task == "preference" and role != "embedder"
    is_reranked = task == "embedding" and role == "scorer"
    if is_reranked or (context.task.writes_answers and not (is_text or is_scored)):
        yield Violation(f"The detected task is {task}, but the model is {_KINDS[role or '']}")
