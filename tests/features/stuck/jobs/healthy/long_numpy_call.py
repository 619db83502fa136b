"""A single einsum call computes for many minutes, with an unchanging Python stack and flat memory use."""

import numpy as np


def count_weighted_cliques(weights):
    return np.einsum("ab,ac,ad,bc,bd,cd->", *[weights] * 6, optimize=False)


def main():
    weights = np.random.default_rng(0).random((900, 900))
    print("ready", flush=True)
    print(count_weighted_cliques(weights))


if __name__ == "__main__":
    main()
