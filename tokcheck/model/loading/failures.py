"""Turn a failure to load a model into one sentence on what to do."""

from collections.abc import Iterator
from pathlib import Path

from tokcheck.core.errors import TokcheckError, first_line, nearest
from tokcheck.core.shipped import closed_models
from tokcheck.model.loading.older import is_saved_by_transformers_5
from tokcheck.model.loading.spec import Reference

_TOKENIZER_FILES = ("*token*", "vocab*", "tekken.json")


def explain_failure(reference: Reference, error: Exception) -> TokcheckError:
    from huggingface_hub import errors

    name = reference.name
    causes = list(_chain(error))

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    statuses = {getattr(getattr(cause, "response", None), "status_code", None) for cause in causes}
    is_bare_404 = 404 in statuses and caused_by(errors.LocalEntryNotFoundError)
    is_unknown = caused_by(errors.RepositoryNotFoundError) or bool(statuses & {401, 403}) or is_bare_404
    if caused_by(errors.GatedRepoError):
        advice = f"{name} is gated: accept its terms on the Hugging Face Hub, then run `hf auth login`."
    # A mirror of the Hub may send only the status.
    elif caused_by(errors.RevisionNotFoundError) or (reference.revision and is_bare_404):
        advice = f'{name} has no revision "{reference.revision}": check --revision.'
    elif "/" not in name and not Path(name).exists() and (is_unknown or caused_by(errors.HFValidationError)):
        advice = f"{name} is not a local folder, a Hub id or a hosted service's model.{_meant(name)}"
    elif is_unknown:
        advice = (
            f"{name} is not a local folder or a Hub model that you can access: "
            "check the spelling, or run `hf auth login` if it is private."
        )
    elif caused_by(errors.HFValidationError):
        advice = f"{name} is neither a folder nor a valid Hub id: check the path."
    elif caused_by(errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled, ConnectionError):
        advice = (
            f"{name} is not downloaded yet and the Hugging Face Hub cannot be reached: "
            "run once with a network connection, or name a local folder."
        )
    elif "trust_remote_code" in str(error):
        advice = f"{name} needs to run its own code: review that code, then pass --trust-remote-code."
    elif is_saved_by_transformers_5(error):
        advice = f"{name} was saved by transformers 5, but version 4 is installed: upgrade transformers."
    elif reference.is_local and not any(any(Path(name).glob(each)) for each in _TOKENIZER_FILES):
        advice = f"{name} has no tokenizer files; save the tokenizer there too."
    else:
        advice = f"{name} does not load ({first_line(error)}): check that its files are complete."
    return TokcheckError(advice)


def _meant(name: str) -> str:
    models, typed = closed_models(), "-".join(name.lower().split())
    longer = next((each for each in models if each.startswith(typed.removeprefix("chat"))), None)
    if match := longer or nearest(typed, models, cutoff=0.8):
        return f' Did you mean "{match}"?'
    return " A Hub id includes the owner, as in openai-community/gpt2."


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
