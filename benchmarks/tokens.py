"""Time `transformers` generating text on minifw and on PyTorch, and check that the tokens agree.

    python tokens.py [--model NAME] [--dtypes bfloat16 float32] [--tokens N] [--at-least RATIO]

Each framework runs in a process of its own, in turns. A rate is that of the fastest greedy
`generate`, the prompt included. `speed` is minifw's rate over PyTorch's. Only the float32 tokens
must agree: in a half type, rounding decides between tokens that are nearly as likely.

`--against-eager` compares minifw compiled with minifw eager instead. The two differ by less than
the noise between processes, so they take turns token by token, in one.
"""

import argparse
import functools
import itertools
import json
import resource
import statistics
import subprocess
import sys
import time

PROMPT = "Explain to a child why the sea is salty, and why rivers are not."


def load(dtype, args):
    """The model, and a function that generates once and returns the seconds and the tokens."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=getattr(torch, dtype))
    prompt = AutoTokenizer.from_pretrained(args.model)(PROMPT, return_tensors="pt")
    length = {"min_new_tokens": args.tokens, "max_new_tokens": args.tokens}

    def generate():
        start = args.clock()
        tokens = model.generate(**prompt, **length, do_sample=False)
        return args.clock() - start, tokens[0].tolist()

    return model, generate


def measure(dtype, args):
    import torch

    model, generate = load(dtype, args)
    if args.compile and "minifw" in torch.__version__:
        model.compile()
    seconds, tokens = min(generate() for _ in range(args.repeats))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"rate": args.tokens / seconds, "tokens": tokens, "mb": peak_mb}


def measure_against_eager(dtype, args):
    model, generate = load(dtype, args)
    eager_seconds, eager_tokens = min(generate() for _ in range(2))
    eager = model.forward
    model.compile()
    first_seconds, tokens = generate()
    compiled, agree, speeds = model.forward, tokens == eager_tokens, []

    @functools.wraps(eager)
    def in_turn(*inputs, **named):
        forward, start = next(turns), args.clock()
        result = forward(*inputs, **named)
        seconds[forward] += args.clock() - start
        return result

    model.forward = in_turn
    for _ in range(args.turns * args.repeats):
        seconds = {eager: 0.0, compiled: 0.0}
        for order in itertools.permutations(seconds):  # so that each has every token once
            turns = itertools.cycle(order)
            agree &= generate()[1] == eager_tokens
        speeds.append(seconds[eager] / seconds[compiled])
    return {"speeds": speeds, "start": first_seconds - eager_seconds, "agree": agree}


def in_own_process(runner, dtype):
    command = [sys.executable, *runner, *sys.argv, "--child", dtype]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def compare(dtype, args):
    """Print one row and return whether it passes."""
    runners = ["-m", "minifw", "run"], []
    turns = [[in_own_process(runner, dtype) for runner in runners] for _ in range(args.turns)]
    ours, peer = (max(runs, key=lambda run: run["rate"]) for runs in zip(*turns, strict=True))
    speed, agree = ours["rate"] / peer["rate"], ours["tokens"] == peer["tokens"]
    print(
        f"{dtype:10}{ours['rate']:10.1f}{peer['rate']:10.1f}{speed:8.2f}"
        f"{ours['mb']:10.0f}{peer['mb']:10.0f}  tokens {'agree' if agree else 'differ'}",
        flush=True,
    )
    return speed >= args.at_least and (agree or dtype != "float32")


def compare_with_eager(dtype, args):
    """Print one row and return whether it passes."""
    run = in_own_process(["-m", "minifw", "run"], dtype)
    speeds = run["speeds"]
    speed, error = statistics.mean(speeds), statistics.stdev(speeds) / len(speeds) ** 0.5
    print(
        f"{dtype:10}speed {speed:.3f} ± {error:.3f}, first call {run['start']:+.1f} s, "
        f"tokens {'agree' if run['agree'] else 'differ'}",
        flush=True,
    )
    return speed >= args.at_least and (run["agree"] or dtype != "float32")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtypes", nargs="+", default=["bfloat16", "float32"])
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=4, help="calls of generate in a turn")
    parser.add_argument("--compile", action="store_true", help="compile the model, on minifw only")
    parser.add_argument("--against-eager", action="store_true", help="not against PyTorch")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--at-least", type=float, default=0.0, help="least speed in each dtype")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.clock = time.process_time if args.cpu_time else time.perf_counter
    if args.against_eager and args.turns * args.repeats < 2:
        parser.error("--against-eager needs two repeats or turns, to estimate its error")
    if args.child:
        measured = measure_against_eager if args.against_eager else measure
        print(json.dumps(measured(args.child, args)))
        return 0
    if args.against_eager:
        passed = [compare_with_eager(dtype, args) for dtype in args.dtypes]
    else:
        print(f"{'':10}{'our /s':>10}{'torch /s':>10}{'speed':>8}{'our MB':>10}{'torch MB':>10}")
        passed = [compare(dtype, args) for dtype in args.dtypes]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
