"""This is the list of tasks, and with it the list of row formats."""

from functools import cache
from typing import Any

from tokcheck.core.example import Example
from tokcheck.formats.catalogue import FORMATS
from tokcheck.formats.known.plain import TEXT
from tokcheck.model.loading.spec import Kind
from tokcheck.tasks import kto, language_modelling, preference, pretokenized, seq2seq, sft
from tokcheck.tasks.task import Task

# The first that takes an example gets it.
TASKS: list[Task[Any]] = [
    sft.ChatSft(),
    seq2seq.Seq2Seq(),
    sft.CompletionSft(),
    language_modelling.LanguageModelling(),
    pretokenized.Pretokenized(),
    preference.PreferenceTuning(),
    kto.Kto(),
]
ROW_FORMATS = (*FORMATS, *(each for task in TASKS for each in task.formats), TEXT)


@cache
def find_task(example: type[Example], model: Kind | None = None) -> Task[Any]:
    return next(task for task in TASKS if task.examples is example and task.model_kind in (None, model))


def task_for_method(method: str) -> Task[Any]:
    """Give the task that decides the output of rows whose format has this method."""
    return next(task for task in TASKS if task.method == method)
