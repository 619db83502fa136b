"""One rank skips a barrier, and the job hangs with no breakpoint in it. It needs: pip install torch numpy

PYTHONBREAKPOINT=raydbg.set_trace torchrun --nproc-per-node 4 examples/skipped_barrier.py
# Then, in another terminal:
raydbg why
raydbg stacks
raydbg eval rank=2 ready --running
raydbg pause rank=2 && raydbg attach rank=2 -c 'ready = True' -c continue
"""

import time

import torch.distributed as dist


def wait_for_data(ready):
    while not ready:
        time.sleep(0.1)


def main():
    dist.init_process_group("gloo")
    wait_for_data(ready=dist.get_rank() != 2)
    dist.barrier()
    print(f"rank {dist.get_rank()} is through")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
