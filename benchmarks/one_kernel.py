"""A whole script that runs one kernel. The latency suite times it from start to exit."""

import tack


@tack.kernel
def double(x, out):
    for i in range(len(x)):
        out[i] = 2 * x[i]


if __name__ == "__main__":
    out = tack.empty(3)
    double(tack.array([1.0, 2.0, 3.0]), out)
    if out.numpy().tolist() != [2, 4, 6]:
        raise SystemExit(f"wrong result: {out.numpy()}")
