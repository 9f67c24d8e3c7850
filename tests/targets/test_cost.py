"""Each billing rule by a worked example, and the GPU range against published runs."""

import json
import re
import shutil
from pathlib import Path

import pytest
import tiktoken
from helpers import BERT, CHECKOUT, GPT2, INSTRUCT, T5, assistant, auto_tokenizer, chat, system, user, write

# 38 tokens in SmolLM2's template, of which the answer has 4 and its prompt 33.
PING = chat("Ping?", "Pong.")
PAIR = {"prompt": [user("Ping?")], "chosen": [assistant("Pong.")], "rejected": [assistant("No.")]}
# "Hello world" is 2 tokens for OpenAI and "Hi" 1, so (3 + 1 + 2) + (3 + 1 + 1) + 3 = 14.
DIGITS = chat("12345" * 20, "67890" * 10)
HELLO = chat("Hello world", "Hi")


@pytest.fixture
def cost(tokcheck):
    def call(rows, *flags):
        return tokcheck("cost", write("data.jsonl", rows), *flags, "--format", "json").json["estimates"]

    return call


def bill(estimate):
    assert estimate["usd_low"] == estimate["usd_high"]
    return estimate["billed_tokens"], estimate["usd_low"]


def says(estimate, words):
    return any(words in each for each in estimate["assumptions"])


def model_named(name, **config):
    """SmolLM2's tokenizer under another name, with a config of its own."""
    auto_tokenizer(INSTRUCT).save_pretrained(name)
    write(f"{name}/config.json", json.dumps({"model_type": "llama", "hidden_act": "silu", **config}))
    return f"./{name}"


@pytest.mark.parametrize(("rows", "epochs"), [(3, 25), (10, 10), (33, 3), (34, 3), (8333, 3), (10_000, 2)])
def test_openai_adds_its_overhead_and_chooses_the_epochs(cost, rows, epochs):
    (estimate,) = cost([HELLO] * rows, "--target", "openai", "-m", "gpt-4.1-mini")
    assert bill(estimate) == (14 * rows * epochs, pytest.approx(14 * rows * epochs * 5.00 / 1e6))


def test_openai_counts_as_its_cookbook_does(cost):
    messages = [
        system("Sei kurz. 你好 <|endoftext|>"),
        user("def f():\n    pass", name="ann"),
        assistant("🦉 ok", weight=1),
    ]
    for model, name in (
        ("gpt-4o-2024-08-06", "o200k_base"),
        ("ft:gpt-4.1-mini-2025-04-14:acme::1", "o200k_base"),
        ("gpt-3.5-turbo", "cl100k_base"),
    ):
        encode = tiktoken.get_encoding(name).encode_ordinary
        values = [value for message in messages for value in message.values() if isinstance(value, str)]
        expected = 3 * len(messages) + sum(len(encode(value)) for value in values) + 1 + 3
        assert cost([{"messages": messages}], "-m", model, "--epochs", 1)[0]["billed_tokens"] == expected


def test_a_long_row_is_billed_up_to_the_service_s_limit(cost):
    rows = [HELLO, chat(" owl" * 70_000, "Hi")]
    assert bill(cost(rows, "-m", "gpt-4.1", "--epochs", 2)[0]) == (2 * (65_536 + 14), 3.2775)
    on_azure = cost(rows, "-m", "gpt-4.1-nano", "--target", "azure", "--epochs", 1, "--price-per-million", 2)
    assert bill(on_azure[0]) == (32_768 + 14, 0.065564)


@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        ([HELLO], ["--target", "azure", "-m", "gpt-4.1"]),
        ([HELLO], ["--target", "bedrock", "-m", "nova-micro"]),
        ([PING], ["--target", "together", "-m", INSTRUCT, "--method", "full"]),
        ([PING], ["--target", "tinker", "-m", INSTRUCT]),
        ([PAIR], ["--target", "vertex", "-m", "gemini-2.5-flash"]),
    ],
)
def test_an_unconfirmed_price_is_asked_for(tokcheck, cost, rows, flags):
    (estimate,) = cost(rows, *flags)
    assert (estimate["usd_low"], estimate["billed_tokens"] > 0, says(estimate, "--price-per-million")) == (
        None,
        True,
        True,
    )
    report = tokcheck("lint", "data.jsonl", *flags, "--budget", 1e6, "--format", "json")
    assert (report.status, ("cost/over-budget", None) in report.found) == (1, True)


def test_together_has_a_minimum_and_bills_padding_without_packing(cost):
    flags = "--target", "together", "-m", model_named("Llama-3.3-70B-Instruct", max_position_embeddings=8192)
    assert bill(cost([PING] * 100, *flags)[0]) == (3800, 4.00)
    assert bill(cost([PING] * 100, *flags, "--epochs", 1000)[0]) == (3_800_000, 7.714)
    assert bill(cost([PING] * 100, *flags, "--no-packing", "--max-length", 4096, "--epochs", 10)[0]) == (
        4_096_000,
        8.31488,
    )
    assert bill(cost([PAIR] * 100, *flags, "--epochs", 200)[0]) == (1_500_000, 7.62)


@pytest.mark.parametrize(
    ("params", "method", "row", "tokens", "price"),
    [
        ("16B", "lora", PING, 38, 0.50),
        ("16.1B", "lora", PING, 38, 3.00),
        ("80B", "full", PING, 38, 6.00),
        ("235B", "lora", PAIR, 38 + 37, 12.00),
        ("1T", "full", PAIR, 38 + 37, 40.00),
    ],
)
def test_fireworks_prices_by_size_and_method(cost, params, method, row, tokens, price):
    flags = "-m", INSTRUCT, "--target", "fireworks", "--params", params, "--method", method, "--epochs", 2.5
    assert bill(cost([row] * 40, *flags)[0]) == (100 * tokens, pytest.approx(100 * tokens * price / 1e6))


def test_fireworks_cuts_at_its_default_unless_the_job_says_otherwise(cost):
    flags = "--target", "fireworks", "-m", model_named("long", max_position_embeddings=131_072)
    rows = [chat(" owl" * 40_000, "Pong.")]
    assert cost(rows, *flags)[0]["billed_tokens"] == 32_768
    pairs = [PAIR | {"prompt": rows[0]["messages"][:1]}]
    for asked in (flags, (*flags[2:], "--params", "8B")):
        assert cost(pairs, *asked)[0]["billed_tokens"] == 2 * 32_768
    assert cost(rows, *flags, "--max-length", 65_536)[0]["billed_tokens"] == 40_000 + 35


@pytest.mark.parametrize(
    ("model", "low", "high", "training", "inference"),
    [
        ("gemini-2.5-pro", 0.75, 1.25, 25.00, 100 * 1.25 + 50 * 10.00),
        ("gemini-3.5-flash", 0.75, 1.25, 10.00, 1.5 * (100 * 1.50 + 50 * 9.00)),
        ("amazon.nova-2-lite-v1:0", 0.7, 1.6, 3.78, 100 * 0.30 + 50 * 2.50),
    ],
)
def test_vertex_and_bedrock_are_estimated_in_a_range_with_a_token_for_each_digit(
    cost, model, low, high, training, inference
):
    (estimate,) = cost([DIGITS] * 10, "-m", model, "--epochs", 4)
    assert [estimate[f"billed_tokens{end}"] for end in ("_low", "", "_high")] == [
        6000 * low,
        6000,
        6000 * high,
    ]
    assert [estimate[key] for key in ("usd_low", "usd_high", "usd")] == pytest.approx(
        [6000 * each * training / 1e6 for each in (low, high, high)]
    )
    assert (estimate["inference_usd_per_thousand"], estimate["tokens_are_estimates"]) == (
        pytest.approx(inference / 1000),
        True,
    )


def test_every_report_gives_the_range_and_the_budget_holds_its_top(tokcheck, lint):
    flags = "-m", "gemini-2.5-flash", "--price-per-million", 1000
    within, over = (lint([DIGITS] * 10, *flags, "--budget", each) for each in (1.88, 1.87))
    assert [("cost/over-budget", None) in each.found for each in (within, over)] == [False, True]
    assert [over.json["summary"][f"tokens{end}"] for end in ("_low", "", "_high")] == [1125, 1500, 1875]
    for command in (["lint"], ["cost"], ["prepare", "-o", "out", "--ignore", "dataset"]):
        out = tokcheck(*command, "data.jsonl", *flags).out
        assert "an estimated 1,500 (1,125 to 1,875)" in out
        assert "$1.12 to $1.88" in out
    assert "(1,125 to 1,875)" in tokcheck("stats", "data.jsonl", *flags[:2]).out
    assert "only an estimate" in tokcheck("show", "data.jsonl:1", *flags[:2]).out


def test_the_range_for_molecules_holds_what_another_real_tokenizer_counts(lint):
    molecules = ["CC(=O)Oc1ccccc1C(=O)O", "CN1C=NC2=C1C(=O)N(C(=O)N2C)C", "CC(C)Cc1ccc(cc1)[C@@H](C)C(=O)O"]
    rows = [{"text": each} for each in molecules]
    estimated, counted = (lint(rows, "-m", each).json["summary"] for each in ("gemini-2.5-flash", "gpt-4.1"))
    assert estimated["tokens_low"] < counted["tokens"] < estimated["tokens_high"]
    assert counted["tokens_low"] == counted["tokens"] == counted["tokens_high"]


def test_a_stand_in_that_does_not_load_is_an_error(lint, monkeypatch):
    monkeypatch.setattr("tokcheck.model.tokenizers.hosted.STAND_IN", "./gone")
    result = lint([DIGITS], "-m", "gemini-2.5-flash")
    assert (result.status, "./gone" in result.err, "--tokenizer" in result.err) == (2, True, True)
    assert lint([DIGITS], "-m", "gemini-2.5-flash", "--tokenizer", INSTRUCT).json["summary"]["tokens"] > 0


def test_tinker_and_inference_for_each_answer(cost):
    rows = [chat("Ping?", "Pong.", "Ping?", "Pong.")] * 10
    (estimate,) = cost(rows, "--target", "tinker", "-m", model_named("Qwen3-8B"))
    assert bill(estimate) == (550, pytest.approx(550 * 0.44 / 1e6))
    assert estimate["inference_usd_per_thousand"] == pytest.approx(
        ((33 + 50) / 2 * 0.195 + 4 * 0.60) / 1000, abs=1e-6
    )
    given = cost([PING], "-m", INSTRUCT, "--price-per-million", 1, "--input-price", 2, "--output-price", 10)
    assert given[0]["inference_usd_per_thousand"] == (33 * 2 + 4 * 10) / 1000


def test_the_table_has_every_priced_option_after_the_one_asked_for(cost):
    everything = cost([PING], "-m", INSTRUCT)
    assert [each["target"] for each in everything] == ["fireworks", "together", *["gpu"] * 9]
    assert all(each["as_of"] and says(each, "second-hand") for each in everything)
    assert [says(each, "superseded") for each in everything[:2]] == [False, True]
    priced = cost([PING], "-m", INSTRUCT, "--price-per-million", 1000, "--epochs", 2)
    assert (priced[0]["target"], bill(priced[0]), priced[1]["price_per_million"]) == (
        "custom",
        (76, 0.076),
        0.5,
    )
    assert [each["gpu"] for each in cost([PING], "-m", INSTRUCT, "--gpu", "RTX 4090")][:2] == ["4090", None]
    assert {each["target"] for each in cost([PING], "-m", INSTRUCT, "--target", "trl")} == {"gpu"}


def test_a_price_ages(cost, on_day):
    assert not says(cost([PING], "-m", INSTRUCT)[0], "months old")
    on_day("2027-10-08")
    assert says(cost([PING], "-m", INSTRUCT)[0], "2026-10-08, 12 months old")


def test_gpu_hours_worked_by_hand(cost):
    model = model_named(
        "8b",
        hidden_size=4096,
        num_hidden_layers=32,
        vocab_size=128_256,
        num_attention_heads=32,
        num_key_value_heads=8,
        intermediate_size=14_336,
        tie_word_embeddings=False,
    )
    flags = (
        "-m",
        model,
        "--gpu",
        "h100",
        "--gpus",
        4,
        "--price-per-hour",
        2,
        "--epochs",
        1e6,
        "--method",
        "full",
    )
    estimate = cost([{"text": " owl" * 999}] * 10, *flags, "--packing")[0]
    # Llama 3.1 8B has 8.03 billion parameters.
    at_peak = 1e10 * (6 * 8.03e9 + 12 * 32 * 4096 * 1000) / 989e12 / 3600
    expected = [at_peak / 0.5 / 4, at_peak / 0.18 / 4, 2 * at_peak / 0.5, 2 * at_peak / 0.18]
    assert [estimate[key] for key in ("hours_low", "hours_high", "usd_low", "usd_high")] == pytest.approx(
        expected, rel=1e-3
    )
    assert estimate["fits_in_memory"]

    uneven = [{"text": " owl" * 999}, {"text": " owl" * 99}]
    packed, padded = (cost(uneven, *flags, each, "--gpus", 1)[0] for each in ("--packing", "--no-packing"))
    assert padded["hours_low"] / packed["hours_low"] == pytest.approx(2000 / 1100)
    assert (padded["fits_in_memory"], says(padded, "needs 145 GB")) == (False, True)


PUBLISHED = re.findall(
    r"^\| [^|]+ \| ([\d.]+B) \| (lora|full) \| ([\d,]+) \| (yes|no) "
    r"\| (\d) × (\w+) \| ([\d,]+) \| ([\d,]+) to ([\d,]+) \|",
    (CHECKOUT / "docs/how-to/cost.md").read_text(encoding="utf-8"),
    re.MULTILINE,
)


@pytest.mark.parametrize(
    ("params", "method", "length", "packed", "gpus", "gpu", "speed", "low", "high"), PUBLISHED
)
def test_the_range_holds_each_published_run_as_the_manual_says(
    cost, params, method, length, packed, gpus, gpu, speed, low, high
):
    length, speed, low, high = (int(each.replace(",", "")) for each in (length, speed, low, high))
    flags = (
        "--params",
        params,
        "--method",
        method,
        "--gpu",
        gpu,
        "--gpus",
        gpus,
        "--packing" if packed == "yes" else "--no-packing",
    )
    estimate = cost([{"text": " owl" * (length - 1)}], "-m", INSTRUCT, *flags)[0]
    slowest, fastest = (length / estimate[key] / 3600 for key in ("hours_high", "hours_low"))
    assert slowest <= speed <= fastest
    assert (slowest, fastest, len(PUBLISHED)) == (
        pytest.approx(low, abs=1, rel=1e-4),
        pytest.approx(high, abs=1, rel=1e-4),
        14,
    )


@pytest.mark.parametrize(
    ("model", "parameters"),
    [(INSTRUCT, 134_515_008), (GPT2, 124_439_808), (T5, 60_506_880), (BERT, 110_106_428)],
)
def test_parameters_come_from_the_headers_or_else_the_config(tokcheck, model, parameters):
    from huggingface_hub import hf_hub_download

    def counted(name):
        return tokcheck(
            "cost", write("data.jsonl", [{"text": "Owls."}]), "-m", name, "--format", "json"
        ).json["parameters"]

    assert counted(model) == parameters
    auto_tokenizer(model).save_pretrained("copy")
    shutil.copy(hf_hub_download(model, "config.json"), "copy")
    assert counted("./copy") == pytest.approx(parameters, rel=0.02)


def test_only_the_active_experts_take_time(cost):
    sizes = {"hidden_size": 4096, "num_hidden_layers": 32, "vocab_size": 32_000, "num_attention_heads": 32}
    experts = {
        "num_key_value_heads": 8,
        "intermediate_size": 14_336,
        "num_local_experts": 8,
        "num_experts_per_tok": 2,
    }
    model = model_named("mixtral", **sizes, **experts, tie_word_embeddings=False)
    assert says(cost([PING], "-m", model, "--gpu", "h200")[0], "46.7B parameters, 12.9B of them active")


def test_the_config_changes_and_adds_prices(cost):
    write(
        "tokcheck.toml",
        """
        [targets.azure.service.models."gpt-4.1"]
        training = { any = 20 }
        [targets.acme.service]
        open_models = true
        minimum = { usd = 3 }
        models.small.max_parameters = 1e9
        models.small.training = { lora = 0.1, source = "Our contract", as_of = 2026-12-01 }
        [gpu-types.mine]
        speed = { tflops = 100, memory_gb = 48 }
        [gpu-types.t4]
        price = { low = 0.1 }
        """,
    )
    on_azure = cost([HELLO], "-m", "gpt-4.1", "--epochs", 1)[1]
    assert (bill(on_azure), says(on_azure, "from your config")) == ((14, 0.00028), True)
    (on_acme,) = cost([PING], "-m", INSTRUCT, "--target", "acme")
    assert (bill(on_acme), says(on_acme, "2026-12-01: Our contract")) == ((38, 3), True)
    mine, *others = cost([PING], "-m", INSTRUCT, "--gpu", "mine")
    assert (mine["hours_low"] > 0, mine["usd_low"], says(mine, "--price-per-hour")) == (True, None, True)
    t4 = next(each for each in others if each["gpu"] == "t4")
    assert (t4["price_per_hour_high"], t4["as_of"]) == (0.1, None)


@pytest.mark.parametrize(
    ("flags", "config", "advice"),
    [
        (["-m", INSTRUCT, "--epochs", 0], "", "a number above 0, such as 1, 3 or 0.5"),
        (["-m", INSTRUCT, "--epochs", -1], "", "a number above 0"),
        (["-m", INSTRUCT, "--gpu", "h1000"], "", "choose from a100, h100, h100-pcie"),
        (["-m", INSTRUCT, "--price-per-hour", 2], "", "needs --gpu: choose from a100"),
        (["-m", INSTRUCT, "--method", "qlora"], "", "choose from lora, full"),
        (["-m", INSTRUCT, "--params", 8], "", "such as 135M, 8B"),
        (["-m", INSTRUCT, "--input-price", 1], "", "give both"),
        (["-m", INSTRUCT, "--target", "togther"], "", 'Did you mean "together"?'),
        (["-m", INSTRUCT, "--target", "together", "--gpu", "t4"], "", "your own machines"),
        (["-m", "gpt-5", "--target", "openai"], "", "choose from gpt-4.1-mini, gpt-4.1, gpt-4o"),
        (["-m", "gemini-2.5-flsh"], "", 'Did you mean "gemini-2.5-flash"?'),
        (["--target", "vertex"], "", "Add --model with one of gemini-3.5-flash"),
        (["-m", "./sizeless"], "", "give it with --params"),
        (
            ["-m", "gpt-4o"],
            "[targets.openai.service]\nlimit = 3",
            "unknown field limit - at targets.openai.service",
        ),
    ],
)
def test_errors_list_the_choices(tokcheck, flags, config, advice):
    write("tokcheck.toml", config)
    if "./sizeless" in flags:
        model_named("sizeless")
    result = tokcheck("cost", write("data.jsonl", [PING]), *flags)
    assert (result.status, advice in result.err) == (2, True), result.err


def test_the_budget_fails_lint_and_holds_prepare_to_what_it_writes(tokcheck):
    flags = write("data.jsonl", [PING] * 3), "-m", INSTRUCT, "--price-per-million", 10_000
    linted = tokcheck("lint", *flags, "--budget", 1, "--select", "row")
    assert (linted.status, "The estimate of $1.14 is over the budget of $1.00" in linted.out) == (1, True)
    refused = tokcheck("prepare", *flags, "-o", "out", "--budget", 0.37)
    assert (refused.status, "over the budget" in refused.out, Path("out/tokcheck.json").exists()) == (
        1,
        True,
        False,
    )
    assert tokcheck("prepare", *flags, "-o", "out", "--budget", 1).status == 0
    assert "--budget needs a model" in tokcheck("lint", "data.jsonl", "--budget", 1).err


def test_the_summary_always_has_an_estimate_and_names_its_assumption(tokcheck):
    write("data.jsonl", [PING])
    assert (
        "assumed: Fireworks (up to 16B), LoRA, second-hand, 2026-10-08"
        in tokcheck("lint", "data.jsonl", "-m", INSTRUCT).out
    )
    larger = tokcheck(
        "prepare", "data.jsonl", "-o", "out", "-m", INSTRUCT, "--params", "70B", "--method", "full"
    ).out
    assert "at $6.00 per million\n          assumed: Fireworks (16B to 80B), full tuning" in larger
    on_gpu = tokcheck("lint", "data.jsonl", "-m", INSTRUCT, "--gpu", "l4", "--params", "70B").out
    assert "it will not fit in memory" in " ".join(on_gpu.split())
