"""What each way of stating a checkpoint's types does to its size."""

import pytest

import peakline
from tests.llm_configs import (
    DEEPSEEK_V4_FLASH,
    GPT_OSS,
    LLAMA_8B,
    MIXTRAL,
    NEMOTRON_NANO,
    QWEN3_NEXT,
    saved,
)


def quantized(settings, config=LLAMA_8B):
    return config | {"quantization_config": settings}


def sizes(settings, config=LLAMA_8B):
    return peakline.llm(quantized(settings, config)).model.weight_bytes


def quark(**others):
    fp4 = {"dtype": "fp4", "group_size": 32}
    types = {"weight": fp4, "input_tensors": fp4}
    return {"quant_method": "quark", "exclude": ["lm_head"], "global_quant_config": types, **others}


def torchao(name, **data):
    return {"quant_method": "torchao", "quant_type": {"default": {"_type": name, "_data": data}}}


def compressed(weights, targets=("Linear",), **others):
    group = {"weights": weights, "targets": list(targets)}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}, **others}


INT4 = {"num_bits": 4, "type": "int", "group_size": 32}
MLP, PROJECTIONS, EVERYTHING = 32 * 3 * 4096 * 14336, 32 * 4096 * 10240, 8_030_261_248
HEAD = 4096 * 128256
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": -1}
ATTENTION = [f"model.layers.{n}.self_attn.{each}_proj" for n in range(32) for each in "qkvo"]


@pytest.mark.parametrize(
    ("quantization", "narrowed", "bits"),
    [
        ({"quant_method": "fp8"}, MLP + PROJECTIONS, 8),
        ({"quant_algo": "NVFP4", "exclude_modules": ["*.self_attn*"]}, MLP, 4.5),
        ({"bits": 4, "group_size": 64, "model.layers.0.mlp.gate": {"bits": 8}}, EVERYTHING, 4.5),
        ({"bits": 4, "group_size": 32, "mode": "mxfp4"}, EVERYTHING, 4.25),
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, MLP + PROJECTIONS, 4 + 20 / 128),
        ({"quant_method": "gptq", "bits": 3, "group_size": -1}, MLP + PROJECTIONS, 3),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, MLP + PROJECTIONS, 4.5),
        (compressed(INT4, ignore=["lm_head", "re:.*self_attn.*"]), MLP, 4.5),
        (compressed(INT4, ignore=[r"re:.*mlp\.(gate|up|down)_proj$"]), PROJECTIONS, 4.5),
        (
            compressed(INT4, ignore=["model.layers.1.*", "mlp.gate"]),
            (MLP + PROJECTIONS) * 31 / 32,
            4.5,
        ),
        (compressed({"num_bits": 8, "type": "float"}, ["lm_head"]), HEAD, 8),
        (compressed(INT4, ["Embedding"]), HEAD, 4.5),
        (compressed(INT4 | {"symmetric": False}), MLP + PROJECTIONS, 4 + 20 / 32),
        ({"quant_method": "fp8", "ignored_layers": ATTENTION}, MLP, 8),
        ({"quant_method": "fp8", "ignore": ["qkv_proj", "o_proj"]}, MLP, 8),
        ({"quant_method": "fp8", "weight_block_size": [1, 32]}, MLP + PROJECTIONS, 8.25),
        ({"quantized_layers": {n: {"quant_algo": "MXFP8"} for n in ATTENTION}}, PROJECTIONS, 8.25),
        (GPTQ | {"dynamic": {"-:.*attn.*": {}}}, MLP, 4),
        (
            GPTQ | {"dynamic": {r"-:.*\.layers\.(?:[0-7])\..*": {}, "+:.*": {"bits": 8}}},
            (MLP + PROJECTIONS) * 3 / 4,
            8,
        ),
        (GPTQ | {"lm_head": True}, MLP + PROJECTIONS + HEAD, 4),
        (
            GPTQ | {"modules_in_block_to_quantize": [["mlp.gate_up_proj"], ["mlp.down_proj"]]},
            MLP,
            4,
        ),
        (
            GPTQ
            | {"quant_method": "auto-round", "extra_config": {n: {"bits": 16} for n in ATTENTION}},
            MLP,
            4,
        ),
        (GPTQ | {"quant_method": "auto-round", "data_type": "nv_fp"}, MLP + PROJECTIONS, 4.5),
        ({"quant_method": "torchao", "bits": 4}, MLP + PROJECTIONS, 4),
        ({"quant_method": "torchao", "quant_type": "int8_weight_only"}, MLP + PROJECTIONS, 8),
        (torchao("Int4WeightOnlyConfig", group_size=32), MLP + PROJECTIONS, 5),
        (
            torchao(
                "FqnToConfig",
                fqn_to_config={"_default": {"_type": "Int8WeightOnlyConfig"}, "self_attn": None},
            ),
            MLP,
            8,
        ),
        (quark(layer_quant_config={"*self_attn*": {"weight": None}}), MLP, 4.25),
    ],
)
def test_a_checkpoint_narrows_only_the_matrices_that_it_names(quantization, narrowed, bits):
    model = peakline.llm(quantized(quantization))
    assert model.weight_bytes == 2 * (model.parameters - narrowed) + narrowed * bits / 8


@pytest.mark.parametrize(
    "scheme",
    [
        {"kv_cache_quant_algo": "FP8"},
        {"kv_cache_quant_algo": "INT8"},
        {"kv_cache_scheme": {"num_bits": 8, "type": "float"}},
        {"kv_cache_quant_config": {"*k_proj": {"output_tensors": {"dtype": "fp8_e4m3"}}}},
    ],
)
def test_a_checkpoint_may_narrow_the_cache(scheme):
    config = quantized({"quant_method": "fp8", **scheme})
    assert peakline.llm(config).kv_bytes_per_token == 65_536
    assert peakline.llm(config, kv="bf16").kv_bytes_per_token == 131_072


def test_naming_a_checkpoint_s_own_type_keeps_its_layout():
    own = peakline.llm(GPT_OSS).weight_bytes
    assert own == pytest.approx(13.76e9, rel=1e-3)
    assert peakline.llm(GPT_OSS, weights="mxfp4").weight_bytes == own
    assert peakline.llm(GPT_OSS, weights="bf16").weight_bytes == 2 * 20_914_757_184


@pytest.mark.parametrize(
    ("inputs", "dtype"),
    [({}, "bf16"), ({"num_bits": 8, "type": "float"}, "fp8"), ({"num_bits": 8}, "int8")],
)
def test_the_activations_decide_the_arithmetic(inputs, dtype):
    groups = {"only": {"weights": INT4, "input_activations": inputs}}
    model = peakline.llm(quantized({"config_groups": groups}), "h100-sxm")
    assert model.kernels("prefill")[0].dtype == dtype


def test_quark_s_mxfp4_has_inputs_in_fp4_too():
    model = peakline.llm(quantized(quark()), "mi355x")
    assert model.model.weight_bytes == pytest.approx({"mxfp4": 3.708e9, "bf16": 2.102e9}, rel=2e-4)
    assert model.kernels("prefill")[0].dtype == "fp4"


def test_one_name_for_two_of_our_matrices():
    def ignoring(*names):
        modules = [f"model.layers.{n}.linear_attn.{name}" for n in range(48) for name in names]
        return sizes({"quant_algo": "NVFP4", "ignore": modules}, QWEN3_NEXT)["bf16"]

    assert ignoring("in_proj_qkvz") == ignoring("in_proj_qkv", "in_proj_z")
    assert ignoring("in_proj_qkvz") - ignoring() == 2 * 36 * 2048 * 12288


def test_modules_go_by_their_checkpoints_names():
    def kept(config, name):
        every, fewer = (sizes({"quant_method": "fp8", "ignore": n}, config) for n in ([], [name]))
        return every["fp8"] - fewer["fp8"]

    assert kept(MIXTRAL, "model.layers.3.block_sparse_moe.experts.*.w2") == 8 * 4096 * 14336
    assert kept(MIXTRAL, "model.layers.3.mlp.experts.gate_up_proj") == 16 * 4096 * 14336
    assert kept(NEMOTRON_NANO, "backbone.layers.0.mixer.out_proj") == 4096 * 2688
    assert kept(NEMOTRON_NANO, "*.mixer.shared_experts.*") == 23 * 2 * 2688 * 3712


def test_experts_may_have_a_type_of_their_own():
    experts, config = 43 * 256 * 3 * 4096 * 2048, DEEPSEEK_V4_FLASH | {"expert_dtype": "fp4"}
    released = sizes({"quant_method": "fp8"}, config)
    assert released["mxfp4"] == experts * 4.25 / 8
    layers = {f"layers.{n}.ffn.experts": {"quant_algo": "NVFP4"} for n in range(43)}
    again = {"quant_method": "fp8", "quantized_layers": layers, "ignore": ["*.attn.*"]}
    assert sizes(again, config) == {
        "nvfp4": experts * 4.5 / 8,
        "fp8": released["fp8"],
        "bf16": released["bf16"],
    }


def test_mlx_gives_modules_their_own_widths():
    own = {"lm_head": {"bits": 8}, "model.embed_tokens": False}
    rest = (EVERYTHING - 2 * HEAD) * 4.5 / 8
    expected = {"int4": rest, "int8": HEAD * 8.5 / 8, "bf16": 2 * HEAD}
    assert sizes({"bits": 4, "group_size": 64, **own}) == expected


def test_the_file_beside_a_config_adds_what_it_does_not_say(tmp_path):
    saved(tmp_path, quantized({"quant_algo": "FP8"}))
    beside = {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8"}
    saved(tmp_path, {"quantization": beside}, "hf_quant_config.json")
    model = peakline.llm(tmp_path).model
    assert (list(model.weight_bytes), model.kv.name) == (["fp8", "bf16"], "fp8")


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"wide_modules": ["model.layers.0.mlp"]}, "wide_modules"),
        ({"ignore": ["model.layers.0.self_attn.new_proj"]}, "ignore"),
        ({"ignore": ["model.layers.0.block_sparse_moe.experts.0"]}, "ignore"),
        ({"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparsity_config"),
        ({"expert_dtype": "fp6"}, "expert_dtype"),
        ({"kv_cache_quant_algo": "FP3"}, "kv_cache_quant_algo"),
        (quark(layer_type_quant_config={"Embedding": {}}), "layer_type_quant_config"),
        (torchao("SparseConfig"), "quant_type.default._type"),
        (GPTQ | {"data_type": "nf"}, "data_type"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(settings, key):
    with pytest.raises(peakline.PeaklineError, match=f"'quantization_config.{key}'"):
        sizes({"quant_method": "fp8", **settings}, MIXTRAL)
