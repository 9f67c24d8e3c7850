"""Language modelling trains on every token of a plain text."""

from collections.abc import Iterator
from itertools import islice

from tokcheck.analysis.dedup.questions import is_rendered_chat
from tokcheck.core.example import Document, Example, Record
from tokcheck.core.row import Tokens
from tokcheck.model.tokenizers.stretches import encode_any_length
from tokcheck.tasks.cuts import NoRoomError, split_text
from tokcheck.tasks.task import CannotFitError, EncodedRow, Encoder, Fitted, Ruler, Task


class LanguageModelling(Task[Document]):
    examples = Document
    overlong = "split"
    # It is tokenized a stretch at a time, so it may be longer than other rows.
    max_text_bytes = 16 << 20

    def encode(self, examples: list[Document], encoder: Encoder) -> Iterator[EncodedRow]:
        model = encoder.model
        if model.hosted:  # A service bills the text alone.
            for ids in encode_any_length([each.text for each in examples], encoder.engine):
                yield EncodedRow((Tokens(ids, [(0, len(ids))]),))
            return
        texts = [encoder.with_eos(each.text) if encoder.ends_text else each.text for each in examples]
        for ids in encode_any_length(texts, encoder.engine, model.wrapping):
            yield EncodedRow((Tokens(ids, [(0, len(ids))] if model.config.kind == "causal" else None),))

    def output_columns(self, example: Document) -> Record:
        return {"text": example.text}

    def truncate(self, example: Document, ruler: Ruler) -> Fitted:
        return Fitted(list(islice(_parts(example.text, ruler, 0), 1)))

    def split(self, example: Document, ruler: Ruler) -> Fitted:
        return Fitted(list(_parts(example.text, ruler, ruler.settings.overlap)))


def _parts(text: str, ruler: Ruler, overlap: int) -> Iterator[Example]:
    if ruler.settings.overlong != "split" and is_rendered_chat(text):
        raise CannotFitError("the text is a rendered conversation, and cutting it would remove its answer")
    try:
        for piece in split_text(text, lambda each: ruler.length(Document([], each)), ruler.limit, overlap):
            yield Document([], piece)
    except NoRoomError:
        raise CannotFitError("the limit leaves no room for its text") from None
