import pytest
from hypothesis import given
from hypothesis import strategies as st

import peakline
from peakline.workloads.llm.architecture import read_architecture
from peakline.workloads.llm.blocks import Mixer
from peakline.workloads.llm.model import LanguageModel
from tests import llm_configs as configs
from tests.llm_configs import DEEPSEEK_V3, GPT_OSS, LLAMA_8B, MIXTRAL, QWEN3_NEXT


def stored(config):
    return LanguageModel(read_architecture(config))


def kernels(config, step, **options):
    steps = peakline.llm(config, **options).kernels(step)
    return {kernel.name.removeprefix(f"{step}: "): kernel for kernel in steps}


@pytest.mark.parametrize(
    ("config", "parameters", "active", "kv_bytes"),
    [
        (configs.DISTILGPT2, 81_912_576, 81_912_576, 18_432),
        (configs.SMOLLM2, 134_515_008, 134_515_008, 23_040),
        (configs.LLAMA_70B, 70_553_706_496, 70_553_706_496, 327_680),
        (MIXTRAL, 46_702_792_704, 12_879_925_248, 131_072),
        (GPT_OSS, 20_914_757_184, 4_187_440_704, 49_152),
        (DEEPSEEK_V3, 671_026_404_352, 37_552_282_624, 70_272),
        (QWEN3_NEXT, 79_674_391_296, 3_874_929_408, 24_576),
        (configs.GLM_5, 743_911_199_232, 41_784_709_632, 100_152),
        (configs.NEMOTRON_NANO, 31_577_937_344, 3_580_073_408, 6144),
        (configs.DEEPSEEK_V4_FLASH, 284_332_230_231, 13_799_622_231, 25_477),
    ],
)
def test_well_known_models(config, parameters, active, kv_bytes):
    model = peakline.llm(config)
    assert (model.parameters, model.active_parameters) == (parameters, active)
    assert model.kv_bytes_per_token == kv_bytes


@given(st.integers(1, 40), st.none() | st.integers(1, 50), st.booleans())
def test_pairs_are_those_that_a_mask_lets_through(context, reach, chunked):
    mixer = Mixer("any", 1, 1, reach=reach, chunked=chunked and reach is not None)

    def meets(query, key):
        if reach is None:
            return True
        return query // reach == key // reach if chunked else query - key < reach

    causal = [sum(meets(query, key) for key in range(query + 1)) for query in range(context)]
    assert mixer.pairs(context, causal=True) == sum(causal)
    assert mixer.keys_of_last(context) == causal[-1]
    assert sum(causal) <= mixer.pairs(context, causal=False) < 2 * sum(causal)


def test_a_window_caps_what_is_read_and_computed():
    step = kernels(GPT_OSS, "decode", context=8192)
    assert step["attention"].bytes == 12 * 8192 * 2048 == 64 * step["windowed attention"].bytes
    assert step["attention"].flops == 64 * step["windowed attention"].flops


def test_a_window_that_is_switched_off_is_none():
    qwen = LLAMA_8B | {"model_type": "qwen2", "sliding_window": 64, "max_window_layers": 0}
    assert "windowed attention" not in kernels(qwen, "decode")
    phi = qwen | {"model_type": "phi3", "max_position_embeddings": 32}
    assert "windowed attention" not in kernels(phi, "decode")
    assert "attention" not in kernels(qwen | {"use_sliding_window": True}, "decode")


def test_latent_attention_decodes_in_the_compressed_space():
    attention = kernels(DEEPSEEK_V3, "decode", context=1000)["latent attention"]
    assert attention.bytes == 1000 * 70_272
    assert attention.flops == 61 * 1000 * 128 * 2 * (576 + 512)


def test_an_index_keeps_every_key_and_reads_the_chosen_ones():
    index = {"index_topk": 2048, "index_n_heads": 64, "index_head_dim": 128}
    config = DEEPSEEK_V3 | index | {"model_type": "deepseek_v32"}
    step = kernels(config, "decode", context=100_000)
    assert step["latent attention"].bytes == 2048 * 70_272
    assert step["attention index"].bytes == 100_000 * 61 * (128 + 4)
    assert (step["attention index"].dtype, step["latent attention"].dtype) == ("fp8", "bf16")
    assert stored(config).sequence_bytes(100_000) == 100_000 * 78_324  # vLLM's log gives 78,325


@pytest.mark.parametrize(
    ("config", "tensor", "copies"), [(DEEPSEEK_V3, 8, 8), (LLAMA_8B, 8, 1), (LLAMA_8B, 16, 2)]
)
def test_devices_that_outnumber_the_kv_heads_copy_the_cache(config, tensor, copies):
    model = stored(config)
    assert model.architecture.cache_copies(tensor) == copies
    assert model.sequence_bytes(99, tensor) == copies * model.sequence_bytes(99)
    (read,) = model.mixer_kernels("decode", 1, 99, min, tensor=tensor)
    assert read.bytes == model.sequence_bytes(99, tensor)


def test_the_devices_must_divide_the_heads():
    heads = {"num_attention_heads": 24, "num_key_value_heads": 6, "head_dim": 128}
    splits_over = read_architecture(LLAMA_8B | heads).splits_over
    assert list(filter(splits_over, range(1, 50))) == [1, 2, 3, 6, 12, 24]


def test_a_state_is_kept_in_its_own_type_and_is_never_copied():
    model = stored(QWEN3_NEXT | {"mamba_ssm_dtype": "float32"})
    state = 36 * (4 * 32 * 128 * 128 + 2 * 3 * 8192)
    assert model.sequence_bytes(100) == state + 100 * 24_576
    assert model.sequence_bytes(100, tensor=8) == state + 4 * 100 * 24_576


def test_a_float32_config_is_served_in_16_bits_unless_asked():
    config = LLAMA_8B | {"torch_dtype": "float32"}
    assert kernels(config, "prefill") == kernels(LLAMA_8B, "prefill")
    asked = peakline.llm(config, weights="fp32")
    assert (asked.weight_bytes, asked.kv_bytes_per_token) == (4 * asked.parameters, 262_144)


def test_mxfp4_weights_are_multiplied_in_fp8_at_best():
    step = peakline.llm(GPT_OSS, "b200").kernels("prefill")
    assert [each.dtype for each in step if "routed" in each.name] == ["fp8"]


def test_linear_attention_costs_the_same_at_any_context():
    short, long = (kernels(QWEN3_NEXT, "decode", context=n)["linear attention"] for n in (9, 9000))
    assert short == long
    assert short.bytes == 36 * 2 * 2 * (32 * 128 * 128 + 3 * 8192)


def routed(batch, even):
    step = stored(MIXTRAL).linear_kernels("decode", batch, 1, min, even=even)
    return next(each for each in step if "routed" in each.name)


@pytest.mark.parametrize(("batch", "touched"), [(1, 2), (2, 3.5), (4, 5.46875), (1000, 8)])
def test_a_batch_reads_the_experts_that_it_is_expected_to_touch(batch, touched):
    (experts, least), one = (routed(batch, even) for even in (True, False)), 32 * 3 * 4096 * 14336
    assert least.bytes == 2 * one * 2
    assert experts.bytes == pytest.approx(touched * one * 2)
    assert experts.flops == 2 * 2 * one * batch


def test_a_decode_step_reads_the_embedding_only_as_the_head():
    for tied in (False, True):
        step = kernels(LLAMA_8B | {"tie_word_embeddings": tied}, "decode", context=1)
        assert sum(each.bytes for each in step.values()) == 2 * 7_504_658_432 + 131_072


def test_a_training_step_moves_weights_twice_and_their_gradients_once():
    assert (
        kernels(LLAMA_8B, "training")["MLP"].bytes == 3 * kernels(LLAMA_8B, "decode")["MLP"].bytes
    )


@pytest.mark.parametrize(
    ("kv", "size", "dtype"), [("fp8", 65_536, "fp8"), ("int4", 32_768, "bf16")]
)
def test_a_prefill_writes_the_cache_and_only_fp8_narrows_its_attention(kv, size, dtype):
    attention = kernels(LLAMA_8B, "prefill", context=100, kv=kv)["attention"]
    assert (attention.bytes, attention.dtype) == (100 * size, dtype)


def test_a_nested_text_model_takes_the_outer_keys():
    text = {key: value for key, value in LLAMA_8B.items() if key != "torch_dtype"}
    outer = {"model_type": "llava", "torch_dtype": "float32", "tie_word_embeddings": True}
    model = peakline.llm(outer | {"text_config": text, "vision_config": {"hidden_size": 8}})
    assert model.model.stated.name == "fp32"
    assert model.weight_bytes == 2 * model.parameters == 2 * (8_030_261_248 - 4096 * 128256)
    assert "encoders are left out" in repr(model)


@pytest.mark.parametrize(
    ("name", "bits"),
    [("FP8", 8), ("int4", 4), ("mxfp4", 4.25), ("nvfp4", 4.5), ("float32", 32), ("4.75 BPW", 4.75)],
)
def test_weights_and_cache_have_their_own_types(name, bits):
    narrow_weights, narrow_cache = (peakline.llm(LLAMA_8B, **{k: name}) for k in ("weights", "kv"))
    assert narrow_weights.weight_bytes == narrow_cache.weight_bytes * bits / 16
    assert narrow_cache.kv_bytes_per_token == narrow_weights.kv_bytes_per_token * bits / 16


def test_mamba_keeps_a_state_and_only_attention_a_cache():
    state = 23 * (4 * 64 * 64 * 128 + 2 * 3 * (4096 + 2 * 8 * 128))
    model = stored(configs.NEMOTRON_NANO)
    assert model.sequence_bytes(10) == state + 10 * 6144
    assert model.architecture.all_reduces == 52


def test_deepseek_v4_keeps_a_window_and_one_entry_for_each_stride():
    model = stored(configs.DEEPSEEK_V4_FLASH)
    short, long = map(model.sequence_bytes, (128_000, 256_000))
    assert long - short == 128_000 * (21 * (512 + 132) / 4 + 20 * 512 / 128)
    layers = " ".join(repr(peakline.llm(configs.DEEPSEEK_V4_FLASH)).split())
    assert "41 with windowed attention and compressed attention (" in layers
    read = kernels(configs.DEEPSEEK_V4_FLASH, "decode", context=128_000)["compressed attention"]
    assert read.bytes == 512 * (21 * 512 + 20 * 1000)
    assert read.flops == 4 * 64 * 512 * (21 * 512 + 20 * 1000)


@given(st.integers(1, 60), st.none() | st.integers(1, 20), st.integers(1, 9))
def test_a_query_meets_the_strides_that_are_complete(context, reach, stride):
    mixer = Mixer("any", 1, 1, reach=reach, stride=stride)
    met = [min(tokens // stride, reach or tokens) for tokens in range(1, context + 1)]
    assert (mixer.pairs(context, causal=True), mixer.keys_of_last(context)) == (sum(met), met[-1])


def test_layers_that_share_an_index_keep_no_keys_for_it():
    shared = configs.GLM_5 | {"index_topk_freq": 4, "index_skip_topk_offset": 3}
    assert peakline.llm(shared).parameters == 743_377_000_704
    assert peakline.llm(shared).kv_bytes_per_token == 78 * 1152 + 21 * 132
