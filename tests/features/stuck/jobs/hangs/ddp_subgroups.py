"""Only its members, ranks 0 and 1, call new_group for the encoder group, although every rank has to.
Rank 2's group counter is then one behind, so it looks for the metrics group under a different name than its peers.

After: https://github.com/pytorch/pytorch/issues/130102
"""

import torch
import torch.distributed as dist

RANKS = 3
MUST_SAY = [
    r"new_group|make_encoder_group",
    (
        r"make_encoder_group|skip|(different|same) (order|number|name|sequence)|(every|all) (ranks?|process\w*) "
        r"(must|ha(s|ve) to|needs?)|(did not|didn't|never) (call|creat|ma[kd]e)|fewer groups|group count"
    ),
]
SUSPECT_RANKS = [2]

ENCODER_RANKS = [0, 1]


def make_encoder_group():
    if dist.get_rank() in ENCODER_RANKS:
        return dist.new_group(ENCODER_RANKS)
    return None


def make_metrics_group():
    return dist.new_group([1, 2])


def main():
    dist.init_process_group("gloo")
    encoder_group = make_encoder_group()
    if encoder_group is not None:
        dist.all_reduce(torch.ones(4), group=encoder_group)
    dist.barrier()
    print("ready", flush=True)
    metrics_group = make_metrics_group()
    if dist.get_rank() != 0:
        dist.all_reduce(torch.ones(1), group=metrics_group)
    dist.barrier()


if __name__ == "__main__":
    main()
