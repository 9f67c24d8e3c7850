"""Read the tokenizer and the chat templates of a GGUF file, and none of its weights."""

from pathlib import Path
from typing import Any

import xxhash
from msgspec import Struct

from tokcheck.core.errors import TokcheckError, first_line
from tokcheck.model.loading.cache import cache_folder, library_versions, read_entry, write_entry

MAGIC = b"GGUF"
# llama.cpp finds a token of these types wherever its text occurs: unknown, control and user-defined.
_MATCHED_WHOLE = (2, 3, 4)
# With no add_bos_token, these pre-tokenizers still get a BOS token, as every SentencePiece model does.
_BOS_BY_DEFAULT = "llama3 llama-v3 llama-bpe falcon3 falcon-h1 lfm2 tekken pixtral chameleon".split()


class GgufFile(Struct):
    architecture: str
    # By id.
    tokens: list[str]
    whole_tokens: list[int]
    merges: list[str]
    templates: dict[str, str]
    # By role, such as bos_token and eot_token.
    special_tokens: dict[str, str]
    adds_bos: bool
    adds_eos: bool


def read_gguf(path: Path) -> GgufFile:
    """Read a file, or the cache's record of it, since a large vocabulary takes the library many seconds."""
    status = path.stat()
    key = (
        library_versions(),
        GgufFile.__struct_fields__,
        path.resolve(),
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    )
    entry = cache_folder() / "gguf" / xxhash.xxh3_128_hexdigest(ascii(key).encode())
    if (found := read_entry(entry, GgufFile)) is None:
        write_entry(entry, found := _read(path))
    return found


def _read(path: Path) -> GgufFile:
    from gguf import GGUFReader

    class HeaderReader(GGUFReader):  # type: ignore[misc]
        def _build_tensors(self, *arguments: object) -> None:
            """Leave the weights alone. They may be of a later kind, or not be downloaded."""

    try:
        fields = HeaderReader(path).fields
        values = {
            name: each.contents()
            for name, each in fields.items()
            if name.startswith(("tokenizer.", "general.arch"))
        }
        if "tokenizer.ggml.tokens" in values:
            return _described(values)
    except (ValueError, LookupError, TypeError, OverflowError, MemoryError) as error:
        raise TokcheckError(f"{path} is not a complete GGUF file ({first_line(error)}).") from None
    raise TokcheckError(
        f"{path} has no tokenizer, so it may be an adapter or a later shard: name the model's main file."
    )


def _described(values: dict[str, Any]) -> GgufFile:
    def value(name: str, default: Any = None) -> Any:
        return values.get(f"tokenizer.ggml.{name}", default)

    tokens, is_sentencepiece = value("tokens"), value("model") == "llama"
    ids = {"bos": 1, "eos": 2} if is_sentencepiece else {}
    ids |= {
        role: id for role in ("bos", "eos", "eot", "eom") if (id := value(f"{role}_token_id")) is not None
    }
    prefix = "tokenizer.chat_template"
    named = {name.removeprefix(prefix): text for name, text in values.items() if name.startswith(prefix)}
    return GgufFile(
        architecture=str(values.get("general.architecture", "")),
        tokens=tokens,
        whole_tokens=[id for id, kind in enumerate(value("token_type", ())) if kind in _MATCHED_WHOLE],
        merges=value("merges", []),
        templates={
            name[1:] or "default": text for name, text in named.items() if text and isinstance(text, str)
        },
        special_tokens={f"{role}_token": tokens[id] for role, id in ids.items() if 0 <= id < len(tokens)},
        adds_bos=bool(value("add_bos_token", is_sentencepiece or value("pre") in _BOS_BY_DEFAULT)),
        adds_eos=bool(value("add_eos_token", False)),
    )
