"""Reading torch's flight recorder in NCCL's shapes, as torch's source gives them. No GPU has made these records."""

import pytest

from raydbg.protocol.collective import CallSite, Collective
from raydbg.worker_hook.integrations.torch import flight_records

NOW = 1000.0


def record(name, number=1, *, retired=False, pair_number=0, made=NOW - 30, frames=()):
    return {
        "process_group": ["1", "undefined"],
        "profiling_name": f"nccl:{name}",
        "collective_seq_id": number,
        "p2p_seq_id": pair_number,
        "is_p2p": name.startswith(("send", "recv")),
        "input_sizes": [] if name == "coalesced" else [[4]],
        "input_dtypes": [] if name == "coalesced" else ["Float"],
        "state": "completed" if retired else "scheduled",
        "retired": retired,
        "timeout_ms": 600_000,
        "time_created_ns": int(made * 1e9),
        "frames": [{"filename": file, "line": line, "name": function} for file, line, function in frames],
    }


def batch(pair_number, *, retired):
    parts = [record(name, pair_number=pair_number) for name in ("send 0->1", "recv 0<-2")]
    return [*parts, record("coalesced", pair_number=pair_number, retired=retired)]


# The records, in a group of ranks 4, 6 and 8, and what is read from them.
CASES = {
    "the oldest call under way": (
        [record("all_reduce", 1, retired=True), record("_all_gather_base", 2), record("all_reduce", 3)],
        {"op": "_all_gather_base", "number": 2, "is_done": False, "waited": 30, "inputs": "Float[4]"},
    ),
    "all have ended": ([record("all_reduce", retired=True)], {"is_done": True, "waited": 0, "back_end": "nccl"}),
    "a send names a rank of its group": (
        [record("send 0->2", pair_number=7)],
        {"op": "send", "sends_to": [8], "receives_from": [], "number": 7},
    ),
    "a recv": ([record("recv 0<-1", pair_number=1)], {"op": "recv", "sends_to": [], "receives_from": [6]}),
    "a batch has ended, though its parts never retire": (batch(1, retired=True), {"is_done": True}),
    "a batch under way": (
        [*batch(1, retired=True), *batch(2, retired=False)],
        {"op": "batch_isend_irecv", "is_done": False, "sends_to": [6], "receives_from": [8], "number": 2},
    ),
    "a collective after a batch": (
        [*batch(1, retired=True), record("all_reduce", 2, pair_number=1)],
        {"op": "all_reduce", "is_done": False, "sends_to": []},
    ),
    "a gap that has come three times": (
        [record("all_reduce", retired=True, made=made) for made in (0, 500, 560, 620, 621)],
        {"usual_gap": 60},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_latest_call(case):
    records, expected = CASES[case]
    call = Collective("1", "4,6,8")
    assert flight_records.fill_in(call, records, [4, 6, 8], NOW) == 600
    assert {name: getattr(call, name) for name in expected} == expected


def test_calls_are_counted_by_the_users_two_innermost_frames():
    def called_from(line, number):
        frames = [("/lib/torch/c10d.py", 1, "all_reduce"), ("/me/job.py", 4, "mean"), ("/me/job.py", line, "main")]
        return record("all_reduce", number, frames=frames)

    records = [called_from(10, 1), called_from(12, 2), called_from(10, 3)]
    assert flight_records.sites_in(records, lambda file: file.startswith("/lib/")) == [
        CallSite("job.py:4 in mean, from job.py:12", "all_reduce", 1, 2),
        CallSite("job.py:4 in mean, from job.py:10", "all_reduce", 2, 3),
    ]
