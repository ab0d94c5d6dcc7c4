import subprocess
import sys

import pytest

import peakline
from peakline import Ceiling, Measured
from tests.llm_configs import DEEPSEEK_V3, GPT_OSS, LLAMA_8B, LLAMA_70B, MIXTRAL, saved
from tests.llm_machines import device
from tests.support import words

SYSTEMS = ("2x h100-sxm", "8x h100-sxm", "8x mi300x")


@pytest.fixture
def llama(tmp_path):
    return saved(tmp_path, LLAMA_70B)


def test_the_ceilings_of_llama_70b(cli, llama):
    document = cli("llm", llama, *SYSTEMS, "--context", "8k", "--batch", "1,64", "--json").json
    plans = document["plans"]
    assert [(p["machine"], p["batch"]) for p in plans] == [(m, b) for m in SYSTEMS for b in (1, 64)]
    assert [plan["fits"] for plan in plans] == [True, False, True, True, True, True]
    rates = [plan["decode_tokens_per_second"] for plan in plans]
    assert [rate and round(rate) for rate in rates] == [47, None, 189, 5522, 299, 8731]
    assert [round(1000 * plan["prefill_seconds"]) for plan in plans[::2]] == [611, 153, 116]
    assert (plans[0]["bound"], plans[0]["prefill_bound"]) == ("memory", "compute")
    assert round(document["machines"][0]["compute_bound_batch"]) == 295
    assert document["kv_bytes_per_token"] == 327_680


def test_an_answer_loads_no_heavy_library(llama):
    command = [sys.executable, "-X", "importtime", "-m", "peakline", "llm", llama, "8x h100-sxm"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "rich" in imports
    assert not {"numpy", "matplotlib", "torch", "transformers", "huggingface_hub"} & set(imports)


def test_the_largest_batch_is_the_last_that_fits():
    capacity = 2 * 8_030_261_248 + 10 * 1000 * 131_072
    result = peakline.llm(LLAMA_8B, device("bf16"), context=1000, batch=[10, 11], capacity=capacity)
    assert result.machines[0].largest_batch == 10
    assert [plan["fits"] for plan in result.to_records()] == [True, False]


def test_an_unknown_memory_or_link_still_gives_a_ceiling():
    result = peakline.llm(LLAMA_8B, device("bf16", count=2), context=1)
    (plan,) = result.plans
    assert (plan.fits, plan.decode_tokens_per_second) == (None, pytest.approx(1 / 15.009e-3, 1e-4))
    assert [each.rule for each in result.findings] == [
        "unknown-capacity",
        "unknown-link",
        "no-expectation",
    ]


@pytest.mark.parametrize(("family", "all_reduces"), [("llama", 64), ("cohere", 32)])
def test_a_slow_link_is_the_third_roof(family, all_reduces):
    config, machine = LLAMA_8B | {"model_type": family}, device("bf16", link=1e9, count=4)
    (plan,) = peakline.llm(config, machine, context=100, batch=256).plans
    seconds_per_token = all_reduces * 4096 * 2 / 1e9
    assert (plan.bound, plan.prefill_bound) == ("interconnect", "interconnect")
    assert plan.decode_tokens_per_second == pytest.approx(1 / seconds_per_token)
    assert plan.prefill_seconds == pytest.approx(100 * seconds_per_token)


@pytest.mark.parametrize(
    ("options", "peaks", "turning_batch"),
    [
        ({}, ("fp32", "bf16", "fp8"), 200),
        ({}, ("fp32", "fp16"), 200),
        ({}, ("fp32",), 100),
        ({"weights": "fp32"}, ("fp32", "bf16"), 200),
        ({"weights": "fp8"}, ("fp32", "bf16", "fp8"), 200),
        ({"weights": "fp8"}, ("fp32", "bf16"), 100),
        ({"weights": "fp8", "dtype": "bf16"}, ("fp32", "bf16", "fp8"), 100),
        ({}, ("fp16", "fp32"), 200),
        ({"weights": "4bit"}, ("fp32", "bf16", "int8"), 100),
        ({"weights": "int4"}, ("fp32", "bf16", "fp4"), 50),
        ({"weights": "nvfp4"}, ("fp32", "bf16", "fp4"), 112.5),
    ],
)
def test_the_arithmetic_is_the_fastest_that_suits_the_weights(options, peaks, turning_batch):
    (limits,) = peakline.llm(LLAMA_8B, device(*peaks), **options).machines
    assert limits.compute_bound_batch == pytest.approx(turning_batch)


def test_experts_turn_compute_bound_later():
    result = peakline.llm(MIXTRAL, device("bf16"), context=1)
    assert result.machines[0].compute_bound_batch == pytest.approx(100 * 46.57 / 12.75, rel=1e-3)


def test_a_measured_machine_is_held_to_its_read_bandwidth():
    machine = device("bf16")
    for pattern, rate in (("triad", 5e11), ("read", 7e11)):
        measured = Measured(value=rate)
        machine.ceilings += [
            Ceiling(kind="bandwidth", level="dram", pattern=pattern, measured=measured)
        ]
    by_basis = [peakline.llm(LLAMA_8B, machine, basis=basis) for basis in (None, "published")]
    measured, published = (each.plans[0].decode_tokens_per_second for each in by_basis)
    assert measured == pytest.approx(0.7 * published)


def test_a_context_beyond_the_model_s(cli, llama):
    assert "131,072 positions" in cli("llm", llama, "--context", "256k").err


@pytest.mark.parametrize("step", ["decode", "prefill", "training"])
def test_saved_kernels_go_on_a_roofline(cli, tmp_path, step):
    file, config = tmp_path / "kernels.json", saved(tmp_path, GPT_OSS)
    document = cli("llm", config, "h100-sxm", "--step", step, "-o", file, "--json").json
    outcome = cli("roofline", "h100-sxm", "--kernels", file, "--json")
    placed = {kernel["name"]: kernel for kernel in outcome.json["kernels"]}
    tokens = 1 if step == "decode" else 4096
    assert sum(k["flops"] for k in placed.values()) == tokens * document["flops_per_token"][step]
    assert placed[f"{step}: routed experts"]["bound"] == ("memory" if tokens == 1 else "compute")
    assert outcome.err == ""


def test_saved_kernels_are_projected(cli, llama, tmp_path):
    file = tmp_path / "kernels.json"
    plans = cli("llm", llama, *SYSTEMS[1:], "-o", file, "--json").json["plans"]
    projection = cli(
        "compare", *SYSTEMS[1:], "--kernels", file, "--basis=published", "--json"
    ).json["projection"]
    steps = [1 / plan["decode_tokens_per_second"] for plan in plans]
    assert [each["seconds"] for each in projection] == pytest.approx(steps)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--batch 0", "--batch"),
        ("--batch 1,024", "without separators"),
        ("--batch 1e12", "at most"),
        ("--context 0", "--context"),
        ("--context 1e12", "at most"),
        ("--weights int5", "--weights: unknown type"),
        ("--kv q4_k_m", "like 4.9bit"),
        ("--weights 16bit", "below 16"),
        ("--step eval", "unknown step"),
        ("--tokens-per-second 5", "needs the MACHINE"),
        ("--plot plot.png", "needs a MACHINE"),
        ("a100-sxm4-80gb --dtype fp8", "has no fp8"),
        ("h100-sxm --capacity 80", "no unit"),
        ("-o config.json", "an input"),
        ("h100-sxm --capacity 0%", "above 0%"),
        ("h100-sxm --capacity 120%", "within 100%"),
        ("--prompt 100", "both --prompt and --generate"),
        ("--prompt 100 --generate 10 --context 8k", "either --context"),
        ("--prompt 100 --generate 0", "--generate"),
        ("h100-sxm --tp 2", "has 1 device"),
        ("p5.48xlarge --tp 3", "use one of 1, 2, 4, 8"),
        ("16xh100-sxm --tp 16", "joins only 8"),
        ("h100-sxm --server ollama", "unknown server"),
        ("h100-sxm --price 2,50", "like 2.50"),
        ("--min-rate 30", "needs the MACHINE"),
        ("h100-sxm --lora 8", "add --step training"),
        ("h100-sxm --step training --tp 1", "is for serving"),
        ("h100-sxm --step training --mfu 40%", "add --tokens"),
        ("h100-sxm --step training --tokens 1T --mfu 40", "percent sign"),
    ],
)
def test_refusals(cli, llama, monkeypatch, arguments, message):
    monkeypatch.chdir(llama.parent)
    assert message in cli("llm", ".", *arguments.split()).refusal


def test_a_vector_peak_in_place_of_an_unpublished_matrix_peak_is_warned_of():
    assert "no-matrix-peak" in [f.rule for f in peakline.llm(LLAMA_8B, "jetson-t5000").findings]
    assert not peakline.llm(LLAMA_8B, "p40").warnings


def test_the_first_lines_are_the_answer(cli, llama):
    lengths = ("--prompt", 2000, "--generate", 500)
    outcome = cli("llm", llama, "7x h100-sxm", *lengths, "--batch", 32)
    (plan,) = cli("llm", llama, "7x h100-sxm", *lengths, "--batch", 32, "--json").json["plans"]
    likely, most = 1 / plan["expected"]["seconds_per_token"], plan["decode_tokens_per_second"] / 32
    assert outcome.out.splitlines()[:2] == [
        "It fits 7x h100-sxm, tensor-parallel over 4 devices, with 3 idle.",
        f"Expect about {likely:.0f} tokens/s for each of 32 users; the ceiling is {most:.1f}.",
    ]
    assert outcome.err == ""


def test_what_does_not_fit_says_what_would(cli, llama):
    text = words(cli("llm", llama, "h100-sxm", "--context", "8k").out)
    assert text.startswith("It does not fit h100-sxm: batch 1 needs 143.8 GB, and 74.36 GB are")
    assert "It fits with --weights fp8, or on 2 such devices." in text


def test_how_many_devices_is_one_command_and_one_screen(cli, llama):
    question = ("llm", llama, "h100-sxm", "h200-sxm", "b200", "--prompt", 2000, "--generate", 500)
    question += ("--batch", 200, "--min-rate", 30)
    lines, sizing = cli(*question).out.splitlines(), cli(*question, "--json").json["sizing"]
    counts = ", or ".join(f"{each['count']} × {each['machine']}" for each in sizing)
    assert lines[0].startswith(f"You need {counts}")
    assert len(lines) <= 24


@pytest.mark.parametrize(
    ("factor", "verdict"),
    [(0.5, "slower than normal"), (1, "normal"), (1.5, "faster than normal"), (9, "above the")],
)
def test_the_user_s_own_rate_is_judged(cli, llama, factor, verdict):
    arguments = ("llm", llama, "8x h100-sxm", "--context", 8192)
    reached = factor * cli(*arguments, "--json").json["plans"][0]["expected"]["tokens_per_second"]
    arguments += ("--tokens-per-second", reached)
    outcome, (plan,) = cli(*arguments), cli(*arguments, "--json").json["plans"]
    assert plan["share_of_ceiling"] == pytest.approx(reached / 189.26, rel=1e-3)
    assert f"at batch 1 is {verdict}" in words(outcome.out)
    assert ("× the ceiling" in outcome.err) == (factor == 9)


def test_a_benchmark_s_output_gives_the_rate_and_the_load(cli, llama, tmp_path):
    file, small = tmp_path / "bench.md", saved(tmp_path, LLAMA_8B, "8b.json")
    file.write_text(
        "| model | size | params | backend | test | t/s |\n| --- | --: | --: | --- | --: | --: |\n"
        "| llama 8B Q4_K - Medium | 4.58 GiB | 8.03 B | CUDA | tg128 | 127.7 ± 0.1 |\n",
        encoding="utf-8",
    )
    read = cli("llm", small, "rtx-4090", "--tokens-per-second", file, "--json").json
    typed = peakline.llm(
        LLAMA_8B, "rtx-4090", weights="Q4_K_M", context=64, tokens_per_second=127.7
    )
    assert read["plans"] == typed.to_records()
    assert read["plans"][0]["verdict"] == "normal"
    file.write_text(file.read_text("utf-8").replace("Q4_K - Medium", "Q4_0_4_4"), encoding="utf-8")
    unknown = cli("llm", small, "rtx-4090", "--tokens-per-second", file, "--json").json
    assert unknown["weight_bytes"] == pytest.approx(4.58 * 2**30, rel=1e-3)
    assert "8,030,000,000" in cli("llm", llama, "b200", "--tokens-per-second", file).refusal


@pytest.mark.parametrize(
    "arguments",
    [
        ["8x h200-sxm", "8x mi300x", "--batch", 8],
        ["h200-sxm", "--batch", 8, "--min-rate", 20],
        ["64x h200-sxm", "--step", "training"],
    ],
)
def test_json_has_the_notes_of_the_text(cli, tmp_path, arguments):
    command = ("llm", saved(tmp_path, DEEPSEEK_V3), *arguments)
    notes = words(cli(*command).out).split(" note ")[1:]
    findings = cli(*command, "--json").json["findings"]
    assert notes
    assert notes == [each["text"] for each in findings if each["severity"] == "note"]


def test_swapped_arguments_are_named(cli, llama):
    assert "give the MODEL first" in cli("llm", "h100-sxm", llama).refusal


def test_a_share_of_the_capacity_needs_its_percent_sign():
    with pytest.raises(peakline.PeaklineError, match='"90%"'):
        peakline.llm(LLAMA_8B, "h100-sxm", capacity=0.9)
    (limits,) = peakline.llm(LLAMA_8B, "2x h100-sxm", capacity="90%").machines
    assert limits.capacity == pytest.approx(0.9 * 160 * 2**30)


def test_the_plot_is_a_device_s_throughput_against_a_user_s_rate(tmp_path):
    result = peakline.llm(LLAMA_70B, "h100-sxm", "8x h100-sxm", prompt=2000, generate=500)
    missing, ceiling, expected, *_ = result.plot(tmp_path / "plot.svg").get_lines()
    assert missing.get_label() == "h100-sxm does not fit"
    limits = result.machines[1]
    most, likely = limits.largest_batch_tokens_per_second, limits.expected
    assert ceiling.get_xydata()[-1] == pytest.approx([most / limits.largest_batch, most / 8])
    assert expected.get_xydata()[-1] == pytest.approx(
        [1 / likely.seconds_per_token, likely.tokens_per_second / 8]
    )
