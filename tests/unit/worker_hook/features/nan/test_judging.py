"""Which NaNs stop the job, on which line, and what the stop says of their origin."""

import math

import pytest

from raydbg.worker_hook.features.nan.numbers import FINITE, INF, NAN

from .inputs import Tensor


def log(job):
    job.at(5, "return p * torch.log(p)", "Net.layers.1 (Entropy)")
    return job.run("mul", Tensor(), job.run("log", Tensor(), gives=INF), gives=NAN)


def division(job):
    return job.at(10, module="Net.layers.1 (Normalised)").run("div", Tensor(), Tensor(), gives=NAN)


def overflow(job):
    grown = job.at(14, "grown = torch.exp(x.abs() * 1000)").run("exp", Tensor(), gives=INF)
    return job.at(15).run("div", grown, job.run("sum", grown, gives=INF), gives=NAN)


def masked_row(job):
    scores = job.at(21).run("masked_fill", Tensor(), -math.inf, gives=INF)
    return job.at(22).run("_softmax", scores, -1, False, gives=NAN)


def in_place(job):
    return job.at(27).run_in_place("sqrt_", Tensor(), gives=NAN)


def large_in_place(job):
    return job.at(33).run_in_place("log_", Tensor(), gives=NAN, is_large=True)


def half(job):
    small = job.at(43, "small = (x.abs() * 1e7).half()").run("_to_copy", Tensor(), gives=INF)
    return job.at(44).run("sub", small, small, gives=NAN)


def backward(job):
    job.at(39, "return (gap * gap).sqrt()", "Net.layers.1 (Distance)")
    product, root = job.forward("MulBackward0"), job.forward("SqrtBackward0")
    job.at(50, module="Net").forward("MeanBackward0")
    job.at(62, "loss.backward()")
    gradient = job.enter(root).run("div", Tensor(), Tensor(), gives=INF)
    gradient = job.enter(product).run("mul", gradient, Tensor(), gives=NAN)
    job.end_backward()
    return gradient


def data(job):
    batch = job.at(59).run("clone", Tensor(NAN), gives=NAN)
    return job.at(51, module="Net.layers.0 (Linear)").run("addmm", Tensor(), batch, Tensor(), gives=NAN)


def optimizer(job):
    return job.at(63).run_in_place("_foreach_addcdiv_", Tensor(), Tensor(), Tensor(), gives=NAN)


def constant(job):
    return job.at(7).run("add", Tensor(), math.nan, gives=NAN)


def last_node(job):
    node = job.at(70).forward("SqrtBackward0")
    gradient = job.at(71).enter(node).run("div", Tensor(), Tensor(), gives=NAN)
    job.end_backward()
    return gradient


def custom_backward(job):
    node = job.at(70).forward("ClampBackward")
    gradient = job.at(80, is_custom_backward=True).enter(node).run("div", Tensor(), Tensor(), gives=NAN)
    job.at(71).end_backward()
    return gradient


def escapes_from_a_library(job):
    result = job.at(8, "kl = kl_divergence(p, q)", masks_its_nans=True).run("mul", Tensor(), Tensor(), gives=NAN)
    job.at(9).run("add", Tensor(), Tensor())
    return result


# For each planted NaN: the line on which it stops, and phrases of the stop's text.
PLANTED = {
    log: (
        5,
        "A NaN is made by aten.mul in Net.layers.1 (Entropy), from inputs that have none.",
        "$inputs[0]: finite",
        "$inputs[1]: with Inf",
        "$result: with NaN",
        "The last Inf from finite values was made by aten.log at job.py:5",
    ),
    division: (10, "aten.div in Net.layers.1 (Normalised)", "$inputs[1]: finite"),
    overflow: (15, "aten.div", "made by aten.exp at job.py:14", "grown = torch.exp(x.abs() * 1000)"),
    masked_row: (22, "aten._softmax", "made by aten.masked_fill"),
    in_place: (27, "A NaN is made by aten.sqrt_", "$inputs[0]: finite"),
    large_in_place: (33, "A NaN is made by aten.log_", "$inputs[0]: float32 (2000000,) min=-3 max=5; overwritten"),
    half: (44, "aten.sub", "made by aten._to_copy", "small = (x.abs() * 1e7).half()"),
    backward: (
        62,
        "in the backward pass (MulBackward0) in Net.layers.1 (Distance)",
        "Its forward pass is at job.py:39",
        "return (gap * gap).sqrt()",
        "made by aten.div in the backward pass (SqrtBackward0)",
    ),
    data: (51, "first used by aten.addmm in Net.layers.0 (Linear). It came in with the data", "$inputs[1]: with NaN"),
    optimizer: (63, "A NaN is made by aten._foreach_addcdiv_", "$inputs[2]: finite"),
    constant: (7, "A NaN is first used by aten.add", "$inputs[1]: nan"),
    last_node: (71, "aten.div in the backward pass (SqrtBackward0)", "Its forward pass is at job.py:70"),
    custom_backward: (80, "aten.div in the backward pass (ClampBackward)"),
    escapes_from_a_library: (9, "It was made inside the call at job.py:8", "kl = kl_divergence(p, q)"),
}


@pytest.mark.parametrize("plant", PLANTED)
def test_a_planted_nan_stops_on_its_line(job, plant):
    line, *phrases = PLANTED[plant]
    plant(job)
    (stop,) = job.stops
    assert stop.line == line
    assert [phrase for phrase in phrases if phrase not in stop.text] == [], stop.text


@pytest.mark.parametrize("plant", PLANTED)
def test_what_only_passes_a_nan_on_does_not_stop_again(job, plant):
    copy = job.run("clone", plant(job), gives=NAN)
    loss = job.at(98).run("mean", job.run("mul", Tensor(), copy, gives=NAN), gives=NAN)
    job.run("mean", Tensor(NAN, elements=1), gives=NAN)  # As `torch.tensor(loss.item()).mean()` does.
    job.at(99).run("mul", Tensor(), math.nan, loss, gives=NAN)
    assert len(job.stops) == 1


def test_each_of_several_planted_nans_stops(job):
    for plant in (log, data, division, backward):
        plant(job)
    assert [stop.line for stop in job.stops] == [5, 51, 10, 62]


def test_a_batch_with_a_nan_stops_only_where_it_is_first_used(job):
    batch = Tensor(NAN)
    for line in (1, 2):
        job.at(line).run("mul", batch, Tensor(), gives=NAN)
    assert [stop.line for stop in job.stops] == [1]


def test_an_earlier_inf_is_not_quoted_if_the_inputs_have_none(job):
    job.run("exp", Tensor(), gives=INF)
    division(job)
    assert "The last Inf" not in job.stops[0].text


@pytest.mark.parametrize(
    ("inputs", "rows"), [([0], ["$inputs[1]: 0"]), ([0.5, 1], ["$inputs[1]: 0.5"]), ([-1, False], [])]
)
def test_a_whole_number_is_shown_only_if_it_is_the_other_operand(job, inputs, rows):
    job.run("div", Tensor(), *inputs, gives=NAN)
    assert [row.strip() for row in job.stops[0].text.splitlines()[2:-1]] == rows


def mask_of_minus_inf(job):
    scores = job.run("add", Tensor(), job.run("masked_fill", Tensor(), -math.inf, gives=INF), gives=INF)
    job.run("_softmax", scores)


def copied_and_selected(job):
    job.run("index", job.run("clone", Tensor(NAN), gives=NAN), gives=FINITE)


def masked_by_a_gradient_formula(job):
    node = job.forward("NormBackward1")
    job.enter(node).run("masked_fill", job.run("div", Tensor(), Tensor(), gives=NAN), 0.0)
    job.end_backward()


def masked_in_place_by_a_gradient_formula(job):
    node = job.forward("StdBackward0")
    gradient = job.enter(node).run("div", Tensor(), Tensor(), gives=NAN)
    job.run_in_place("masked_fill", gradient, 0.0, gives=FINITE)
    job.end_backward()


def masked_by_a_library(job):
    job.at(8, masks_its_nans=True).run("where", job.run("mul", Tensor(), Tensor(), gives=NAN), 0.0)
    job.at(9).run("add", Tensor(), Tensor())


def nan_from_another_rank(job):
    job.run("div", job.receive(NAN), 4, gives=NAN)


def inf_from_another_rank(job):
    job.run("mul", job.receive(INF), Tensor(), gives=NAN)


@pytest.mark.parametrize(
    "play",
    [
        mask_of_minus_inf,
        copied_and_selected,
        masked_by_a_gradient_formula,
        masked_in_place_by_a_gradient_formula,
        masked_by_a_library,
        nan_from_another_rank,
        inf_from_another_rank,
    ],
)
def test_what_needs_no_muting_does_not_stop(job, play):
    play(job)
    assert job.stops == []


def test_a_nan_that_the_users_own_code_drops_still_stops(job):
    job.at(3, "torch.where(x > 0, x / x, 0)").run("where", job.run("div", Tensor(), Tensor(), gives=NAN), 0.0)
    assert [stop.line for stop in job.stops] == [3]


def overflowing_step(job):
    node = job.at(39).forward("MmBackward0")
    gradient = job.at(62).enter(node).run("mm", Tensor(), Tensor(), gives=INF)
    weight_gradient = job.run("mul", gradient, Tensor(), gives=NAN)
    job.end_backward()
    job.at(63).run("mul", gradient, Tensor(), gives=NAN)  # As clipping does.
    return weight_gradient


@pytest.mark.parametrize(("scale", "stops"), [(2.0**16, False), (1.0, False), (2.0**-9, False), (2.0**-10, True)])
def test_overflows_are_exempt_until_gradscalers_scale_is_too_small_to_be_their_cause(job, scale, stops):
    job.scale_loss(scale)
    overflowing_step(job)
    assert [stop.line for stop in job.stops][:1] == ([62] if stops else [])


def test_gradscaler_exempts_nothing_in_the_forward_pass(job):
    job.scale_loss(2.0**16)
    division(job)
    assert [stop.line for stop in job.stops] == [10]


def test_gradscaler_exempts_nothing_after_its_update(job):
    job.scale_loss(2.0**16)
    job.at(91).run("_amp_update_scale_", Tensor())
    backward(job)
    assert [stop.line for stop in job.stops] == [62]
