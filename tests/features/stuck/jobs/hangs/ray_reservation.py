"""The placement group asks for one bundle of 4 CPUs, and the largest node has 2.
The group stays pending for ever although the cluster is idle.

After: https://github.com/ray-project/ray/issues/47792
"""

import ray
from ray.util.placement_group import placement_group

MUST_SAY = [
    r"placement.group|bundle",
    r"infeasible|no (single )?node|(never|cannot|can't) (be )?(fit|satisf)|more than|only (has )?2|too (large|big)",
    r"\b4(\.0)? ?CPU|CPU\W{0,4}4",
]


def reserve_trainers():
    group = placement_group([{"CPU": 4}], strategy="SPREAD")
    ray.get(group.ready())
    return group


def main():
    ray.init(num_cpus=2, include_dashboard=False)
    print("ready", flush=True)
    print(reserve_trainers().bundle_specs)


if __name__ == "__main__":
    main()
