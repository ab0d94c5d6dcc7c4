import pytest

import peakline
from peakline.model.kernel import Operator

PRODUCT = {"flops": 1e12, "bytes": 1e8, "dtype": "bf16"}
MOVING = {"bytes": 1e9, "elementwise": True}


def advice(operator, machine="h100-sxm", seconds=1.0, **counts):
    kernel = peakline.Kernel(name="k", seconds=seconds, torch_operator=operator, **counts)
    (placed,) = peakline.roofline(machine, kernel).kernels
    return [each.rule for each in placed.reasons], placed.advice


@pytest.mark.parametrize(
    ("operator", "counts", "rules"),
    [
        (Operator("product"), PRODUCT, ["slow-shape"]),
        (Operator("product"), PRODUCT | {"bytes": 1e11}, ["little-reuse"]),
        (Operator("product"), PRODUCT | {"seconds": 1.1e-3}, ["at-compute-roof", "faster-dtype"]),
        (Operator("product"), PRODUCT | {"dtype": "fp4"}, ["unknown-peak"]),
        (Operator("convolution", channels_first=True), PRODUCT, ["channels-first"]),
        (Operator("convolution"), PRODUCT, ["slow-shape"]),
        (Operator("attention"), PRODUCT, ["slow-attention"]),
        (Operator("experts"), PRODUCT, ["slow-experts"]),
        (Operator("group"), PRODUCT | {"dtype": "fp32"}, ["slow-group"]),
        (Operator("elementwise"), MOVING, ["lone-elementwise"]),
        (Operator("elementwise"), MOVING | {"calls": 10**6}, ["short-launches"]),
        (Operator("generated"), MOVING, ["slow-generated"]),
        (Operator("copy"), {"flops": 0, "bytes": 1e9}, ["only-copies"]),
        (Operator("collective", sent=440e9), {"elementwise": True}, ["at-link-roof"]),
    ],
)
def test_each_kind_has_advice_of_its_own(operator, counts, rules):
    found, text = advice(operator, **counts)
    assert found == rules
    assert "Below the" not in text


def test_a_run_is_named():
    _, text = advice(Operator("elementwise", ("batch_norm", "add", "relu")), **MOVING)
    assert "3 elementwise operators (batch_norm, add, relu)" in text


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ("h100-sxm", "tf32 matrix peak is 7.4 × its fp32 vector peak: call torch.set_float32"),
        ("v100-sxm2", "autocast with torch.float16"),
    ],
)
def test_a_faster_dtype_is_one_that_the_machine_has(machine, words):
    assert words in advice(Operator("product"), machine, **PRODUCT | {"dtype": "fp32"})[1]


def test_no_dtype_is_advised_where_none_is_faster():
    assert advice(Operator("product"), "a100-sxm-80gb", 3.3e-3, **PRODUCT)[0] == ["at-compute-roof"]
