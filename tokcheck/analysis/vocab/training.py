"""Train a new tokenizer for text, DNA or SMILES."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from tokcheck.analysis.vocab.domains import NUCLEOTIDES, Domain
from tokcheck.core.errors import TokcheckError

Algorithm = Literal["bpe", "unigram", "wordpiece"]

_MIN_FREQUENCY = 2
# WordPiece gives up on a longer word, and its time grows with the square of a word's length.
_MAX_WORDPIECE = 100
_USUAL_TOKENS = {"pad": "<pad>", "unk": "<unk>", "bos": "<s>", "eos": "</s>", "mask": "<mask>"}
_BERT_TOKENS = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
# The special tokens of each algorithm, by role. WordPiece has BERT's, since it is for encoders.
SPECIAL_TOKENS = {"bpe": _USUAL_TOKENS, "unigram": _USUAL_TOKENS, "wordpiece": _BERT_TOKENS}


def train_plain_bpe(texts: Iterable[str], domain: Domain, size: int) -> Any:
    """Train a BPE with no special token, as He, Zeng and Jiang's code does."""
    return _train(texts, domain, "bpe", size, [])


def train_tokenizer(
    texts: list[str], domain: Domain, algorithm: Algorithm, size: int, markers: Sequence[str]
) -> Any:
    """Train a tokenizer of at most `size` tokens, with the special ones."""
    roles = SPECIAL_TOKENS[algorithm]
    special = [*roles.values(), *markers]
    # Each of the domain's own characters gets a token, in WordPiece one for inside a word too, even if the
    # text lacks it. Otherwise one N would make a whole sequence unknown.
    texts = [*texts, *(each * 2 for each in domain.alphabet)]
    # The trainer reserves room for the size that it is given, and no text yields more tokens than this.
    most = len(special) + 256 + 4 * sum(map(len, texts))
    too_small = f"--size {size} is too small: the text's alphabet and the special tokens alone take"
    try:
        tokenizer = _train(texts, domain, algorithm, min(size, most), special)
    except Exception as error:  # tokenizers raises a bare Exception.
        if "not large enough" not in str(error):
            raise
        raise TokcheckError(f"{too_small} more.") from None
    if (least := tokenizer.get_vocab_size()) > size:
        raise TokcheckError(f"{too_small} {least:,}.")
    if algorithm == "wordpiece":
        ends = ((token, tokenizer.token_to_id(token)) for token in (roles["sep"], roles["cls"]))
        tokenizer.post_processor = processors.BertProcessing(*ends)
    return tokenizer


def _train(texts: Iterable[str], domain: Domain, algorithm: Algorithm, size: int, special: list[str]) -> Any:
    unknown = SPECIAL_TOKENS[algorithm]["unk"] if special else None
    is_byte_level = domain.name == "text" and algorithm != "wordpiece"
    options = {"vocab_size": size, "special_tokens": special, "show_progress": False}
    options["initial_alphabet"] = pre_tokenizers.ByteLevel.alphabet() if is_byte_level else []
    if algorithm == "bpe":
        model = models.BPE(unk_token=unknown)
        trainer = trainers.BpeTrainer(min_frequency=_MIN_FREQUENCY, **options)
    elif algorithm == "unigram":
        # On sequences, pruning by halves takes half the time and compresses as well.
        shrinking = 0.75 if domain.name == "text" else 0.5
        model = models.Unigram()
        trainer = trainers.UnigramTrainer(unk_token=unknown, shrinking_factor=shrinking, **options)
    else:
        model = models.WordPiece(unk_token=unknown, max_input_chars_per_word=_MAX_WORDPIECE)
        trainer = trainers.WordPieceTrainer(min_frequency=_MIN_FREQUENCY, **options)
    tokenizer = Tokenizer(model)
    if is_byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
    elif domain.name == "text":
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False, strip_accents=False)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.decoder = decoders.WordPiece()
    else:
        _read_sequences(tokenizer, domain, algorithm)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def _read_sequences(tokenizer: Any, domain: Domain, algorithm: Algorithm) -> None:
    """Make the tokenizer take a sequence as one long word of characters."""
    if domain.name == "dna":
        # Lower case only marks repeats. The library has no normalizer for upper case.
        to_upper = [normalizers.Replace(each.lower(), each) for each in NUCLEOTIDES]
        tokenizer.normalizer = normalizers.Sequence(to_upper)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.WhitespaceSplit(), decoders.Fuse()
    if algorithm == "wordpiece":
        short = pre_tokenizers.Split(Regex(f".{{1,{_MAX_WORDPIECE}}}"), "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([tokenizer.pre_tokenizer, short])
        # Only at the start: in SMILES, # is a triple bond.
        tokenizer.decoder = decoders.Sequence([decoders.Replace(Regex("^##"), ""), decoders.Fuse()])
