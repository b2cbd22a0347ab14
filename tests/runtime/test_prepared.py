import gc
import weakref
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import tunekit
from tunekit import Local, Problem, Scalar, Scratch, Step
from tunekit.records import Winner
from tunekit.rules.rules import Case, Rule

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

SCALE = """
kernel void scale(global float *out, global const float *x, float factor, int per)
{
#if PER == 8
#error too many
#endif
    for (int i = 0; i < (PER == 4 ? 1 : per); i++)
        out[get_global_id(0) * PER + i] = x[get_global_id(0) * PER + i] * factor;
}
"""
STEPS = """
kernel void pack(global float *t, global const float *x) { t[get_global_id(0)] += 2 * x[get_global_id(0)]; }
kernel void use(global float *out, global const float *t, local float *l)
{ l[get_local_id(0)] = t[get_global_id(0)]; out[get_global_id(0)] += l[get_local_id(0)]; }
"""


def ramp(queue, n=16):
    return cla.to_device(queue, np.arange(1, n + 1, dtype=np.float32))


def scale(out, x, values=(1, 2, 4)):
    """PER = 4 is wrong, and 8 does not build."""
    arguments = [out, x, 2.0, Scalar("PER")]
    return Problem(SCALE, "scale", arguments, "n // PER", local_size=1, params={"PER": values}, sizes={"n": x.size})


def ruled(per, table=":memory:"):
    return tunekit.Tuner(table, tune_new=False, rules=Rule((Case(params={"PER": per}),), learned=True))


def statuses(table):
    return {t.config.params["PER"]: t.status for entry in table.entries() for t in table.trials(entry.subject)}


def test_it_is_tuned_on_copies_and_takes_new_arguments(tuner, queue):
    out, x = cla.zeros(queue, 16, np.float32), ramp(queue)
    launch = tuner.prepare(queue, scale(out, x))
    assert not out.get().any()
    assert (launch.answer.origin, statuses(tuner.table)[4]) == ("tuned", "wrong")
    launch(queue, out, x, 3, None)
    assert out.get().tolist() == (x.get() * 3).tolist()
    launch(queue, x.data, out.data, np.float32(2), None).wait()
    assert x.get().tolist() == (out.get() * 2).tolist()


def test_tuned_ahead_is_a_hit_and_guides_other_shapes(tuner, queue):
    host = scale(np.zeros(16, np.float32), np.ones(16, np.float32), (1, 2))
    result = tunekit.tune(host, device=queue, table=tuner.table)
    reader = tunekit.Tuner(tuner.table, tune_new=False)
    answers = [reader.prepare(queue, scale(ramp(queue, n), ramp(queue, n))).answer for n in (16, 32)]
    assert [(a.origin, a.config) for a in answers] == [("stored", result.best.config), ("nearest", result.best.config)]


def test_a_winner_is_stale_once_the_source_function_changes(tuner, queue):
    problem = scale(ramp(queue), ramp(queue), (1,))
    tuner.prepare(queue, replace(problem, source=lambda PER: SCALE))
    reader = tunekit.Tuner(tuner.table, tune_new=False)
    assert reader.prepare(queue, replace(problem, source=lambda PER: SCALE)).answer.origin == "stored"
    assert reader.prepare(queue, replace(problem, source=lambda PER: SCALE + " ")).answer.origin == "driver"


def test_zeros_put_tuning_off_until_the_data_can_expose_a_wrong_variant(tuner, queue):
    out, zeros = ramp(queue), cla.zeros(queue, 16, np.float32)
    launch = tuner.prepare(queue, scale(out, zeros))
    assert (launch.answer.origin, statuses(tuner.table)) == ("driver", {})
    launch(queue, out, zeros, 2.0, None)
    launch(queue, out.data, ramp(queue).data, 2.0, None)
    assert (launch.answer.origin, statuses(tuner.table)[4]) == ("tuned", "wrong")
    assert out.get().tolist() == list(range(2, 34, 2))


def test_an_output_that_is_already_right_hides_no_wrong_variant(tuner, queue):
    x = ramp(queue)
    tuner.prepare(queue, scale(cla.to_device(queue, x.get() * 2), x))
    assert statuses(tuner.table)[4] == "wrong"


def test_a_rule_is_moved_to_a_legal_value_and_dropped_if_it_cannot_build(queue):
    problem = scale(ramp(queue), ramp(queue), (1, 2, 8))
    answers = [ruled(per).prepare(queue, problem).answer for per in (3, 8)]
    assert [(a.origin, a.config.params["PER"]) for a in answers] == [("learned", 2), ("driver", 1)]


def test_a_guess_that_is_known_to_be_wrong_is_skipped(tuner, queue):
    problem = scale(ramp(queue), ramp(queue))
    result = tunekit.tune(problem, "exhaustive", device=queue)
    tuner.table.store(result.subject, result.trials)
    assert ruled(4, tuner.table).prepare(queue, problem).answer.origin == "driver"


def steps(queue):
    out, x = cla.zeros(queue, 16, np.float32), ramp(queue)
    both = [Step("pack", [2, 1], 16, 4), Step("use", [0, 2, 3], 16, 4)]
    problem = Problem(STEPS, both, [out, x, Scratch(64), Local("4 * local_x")])
    return tunekit.Tuner(":memory:", tune_new=False).prepare(queue, problem), problem.args


def test_scratch_starts_from_zero_on_each_launch_even_out_of_order(queue):
    launch, (out, x, *rest) = steps(queue)
    properties = queue.device.queue_properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    unordered = cl.CommandQueue(queue.context, properties=properties)
    queue.finish()
    for _ in range(5):
        event = launch(unordered, out.data, x.data, *rest)
    event.wait()
    assert out.get().tolist() == list(range(10, 170, 10))


def test_some_steps_can_run_alone(queue):
    launch, (out, x, *rest) = steps(queue)
    assert launch.steps == ("pack", "use")
    launch(queue, out, x, *rest, steps=["pack"])
    for _ in range(2):
        launch(queue, out, None, *rest, steps="use")
    assert out.get().tolist() == list(range(4, 68, 4))


def test_bad_arguments_launch_nothing(queue):
    launch, (out, x, *rest) = steps(queue)
    for args, options, message in [
        ((out, x), {}, "takes the problem's 4 arguments"),
        (("out", x, *rest), {}, "argument 0 of use"),
        ((out, x[1:], *rest), {}, "starts inside its buffer"),
        ((out, x[:8], *rest), {}, "16 elements of float32"),
        ((out, x.view(np.int32), *rest), {}, "16 elements of float32"),
        ((out, x, *rest), {"steps": ["pak"]}, "did you mean 'pack'"),
    ]:
        with pytest.raises(tunekit.TunekitError, match=message):
            launch(queue, *args, **options)
    assert not out.get().any()


def test_a_baseline_that_cannot_build_shows_the_compilers_message(queue):
    with pytest.raises(tunekit.TunekitError, match="too many"):
        tunekit.Tuner(":memory:", tune_new=False).prepare(queue, scale(ramp(queue), ramp(queue), (8,)))


@pytest.mark.parametrize("tune_new", [False, True])
def test_the_problems_arrays_are_not_kept(queue, tune_new):
    x = ramp(queue)
    gc.disable()  # The collector knows nothing of device memory, so it may come too late.
    try:
        launch, alive = tunekit.Tuner(":memory:", tune_new=tune_new).prepare(queue, scale(x, x, (1,))), weakref.ref(x)
        del x
        assert (alive(), launch.steps) == (None, ("scale",))
    finally:
        gc.enable()


def test_a_winner_is_no_hit_for_another_inner_dimension(tuner, queue):
    source = """kernel void rows(global float *out, global const float *x, int n) {
        for (int j = 0; j < n / PER * PER; j++) out[get_global_id(0)] += x[get_global_id(0) * n + j]; }"""

    def rows(x):
        arguments = [cla.zeros(queue, 4, np.float32), x, x.size // 4]
        return Problem(source, "rows", arguments, 4, local_size=1, params={"PER": [1, 4]})

    origins = [tuner.prepare(queue, rows(ramp(queue, 4 * n))).answer.origin for n in (8, 6, 8)]
    assert origins == ["tuned", "tuned", "stored"]
    assert statuses(tuner.table)[4] == "wrong"


def test_a_winner_that_the_trials_refute_is_no_hit(tuner, queue):
    problem = scale(ramp(queue), ramp(queue))
    result = tunekit.tune(problem, "exhaustive", device=queue, table=tuner.table)
    wrong = next(trial for trial in result.trials if not trial.ok)
    tuner.table.store(result.subject, winner=Winner(tunekit.Trial(wrong.config, tunekit.Status.ok, (1.0,))))
    assert tunekit.Tuner(tuner.table, tune_new=False).prepare(queue, problem).answer.origin == "driver"
    assert tuner.prepare(queue, problem).answer.config != wrong.config
