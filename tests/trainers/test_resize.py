"""`vocab extend --resize-model`, on tiny random models."""

import pytest
import torch
import transformers
from helpers import BERT, GPT2, INSTRUCT, T5, auto_tokenizer, manual_texts, text_rows, write

SMALL = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
SMALL_T5 = {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
MODELS = {
    "tied": (INSTRUCT, "LlamaForCausalLM", {**SMALL, "tie_word_embeddings": True}, 0),
    "untied": (INSTRUCT, "LlamaForCausalLM", {**SMALL, "tie_word_embeddings": False}, 0),
    "spare rows": (GPT2, "GPT2LMHeadModel", {"n_embd": 8, "n_layer": 1, "n_head": 2}, 100),
    "output bias": (BERT, "BertForMaskedLM", SMALL, 0),
    "encoder-decoder": (T5, "T5ForConditionalGeneration", SMALL_T5, 28),
}


def logits(model, ids):
    decoder = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model.eval()(input_ids=ids, **decoder).logits


@pytest.mark.parametrize(("name", "kind", "sizes", "spare"), MODELS.values(), ids=MODELS)
def test_old_tokens_keep_their_logits_and_new_ones_are_the_mean_of_their_pieces(
    tokcheck, name, kind, sizes, spare
):
    torch.manual_seed(0)
    tokenizer, loader = auto_tokenizer(name), getattr(transformers, kind)
    base = loader(loader.config_class(vocab_size=len(tokenizer) + spare, **sizes))
    if (bias := base.get_output_embeddings().bias) is not None:
        torch.nn.init.normal_(bias)
    base.save_pretrained("tiny")
    tokenizer.save_pretrained("tiny")
    data = write("data.jsonl", text_rows(manual_texts()[:200]))
    flags = "--add", 40, "--special", "<|task|>", "--resize-model", "--format", "json"
    new = tokcheck("vocab", "extend", data, "-m", "./tiny", "-o", "out", *flags).json["new_tokens"]

    resized = loader.from_pretrained("out")
    assert resized.config.vocab_size == len(tokenizer) + max(spare, 41)
    ids = tokenizer("Owls hunt at night.", return_tensors="pt").input_ids
    before, after = logits(base, ids), logits(resized, ids)
    torch.testing.assert_close(after[..., : len(tokenizer)], before[..., : len(tokenizer)], rtol=0, atol=1e-6)
    for token in new:
        rows = base.get_input_embeddings().weight[token["piece_ids"]]
        torch.testing.assert_close(resized.get_input_embeddings().weight[token["id"]], rows.mean(0))
        torch.testing.assert_close(after[..., token["id"]], before[..., token["piece_ids"]].mean(-1))
    assert tokcheck("lint", data, "-m", "./out", "--select", "tokenizer").status == 0


def test_a_folder_with_no_weights_is_refused(tokcheck, tmp_path):
    auto_tokenizer(GPT2).save_pretrained("bare")
    data = write("data.jsonl", text_rows(manual_texts()[:20]))
    result = tokcheck("vocab", "extend", data, "-m", "./bare", "-o", "out", "--add", 5, "--resize-model")
    assert (result.status, (tmp_path / "out").exists()) == (2, False)
    assert "The weights of ./bare do not load" in result.err


def test_the_rows_of_an_earlier_extension_are_set_too_and_a_foreign_tokenizer_is_refused(tokcheck):
    tokenizer = auto_tokenizer(INSTRUCT)
    base = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **SMALL))
    base.save_pretrained("tiny")
    tokenizer.save_pretrained("tiny")
    extend = (
        "vocab",
        "extend",
        write("data.jsonl", text_rows(manual_texts()[:200])),
        "-m",
        "./tiny",
        "--add",
        5,
    )
    first = tokcheck(*extend, "-o", "once", "--format", "json").json["new_tokens"]
    assert tokcheck(*extend, "--tokenizer", "./once", "--resize-model", "-o", "twice").status == 0
    rows = transformers.LlamaForCausalLM.from_pretrained("twice").get_input_embeddings().weight
    for token in first:
        torch.testing.assert_close(rows[token["id"]], rows[token["piece_ids"]].mean(0))
    assert "has other ids" in tokcheck(*extend, "--tokenizer", BERT, "--resize-model", "-o", "bad").err
