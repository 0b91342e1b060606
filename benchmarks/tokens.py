"""Time `transformers` generating text on minifw and on PyTorch, and check that the tokens agree.

    python tokens.py [--model NAME] [--dtypes bfloat16 float32] [--tokens N] [--at-least RATIO]

Each framework runs in a process of its own, in turns. A rate is that of the fastest greedy
`generate`, the prompt included. `speed` is minifw's rate over PyTorch's. Only the float32 tokens
must agree: in a half type, rounding decides between tokens that are nearly as likely.
"""

import argparse
import json
import resource
import subprocess
import sys
import time

PROMPT = "Explain to a child why the sea is salty, and why rivers are not."


def measure(dtype, args):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=getattr(torch, dtype))
    if args.compile and "minifw" in torch.__version__:
        model.compile()
    prompt = AutoTokenizer.from_pretrained(args.model)(PROMPT, return_tensors="pt")
    length = {"min_new_tokens": args.tokens, "max_new_tokens": args.tokens}
    clock, times = time.process_time if args.cpu_time else time.perf_counter, []
    for _ in range(args.repeats):
        start = clock()
        tokens = model.generate(**prompt, **length, do_sample=False)
        times.append(clock() - start)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"rate": args.tokens / min(times), "tokens": tokens[0].tolist(), "mb": peak_mb}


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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtypes", nargs="+", default=["bfloat16", "float32"])
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=4, help="calls of generate in a turn")
    parser.add_argument("--compile", action="store_true", help="compile the model, on minifw only")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--at-least", type=float, default=0.0, help="least speed in each dtype")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(measure(args.child, args)))
        return 0
    print(f"{'':10}{'our /s':>10}{'torch /s':>10}{'speed':>8}{'our MB':>10}{'torch MB':>10}")
    passed = [compare(dtype, args) for dtype in args.dtypes]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
