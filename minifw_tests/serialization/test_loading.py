"""PyTorch's files, and files that are damaged, hostile or something else."""

import collections
import contextlib
import io
import json
import os
import pathlib
import pickle
import tracemalloc
import warnings
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minifw
from minifw.core import dtypes
from minifw.serialization import CheckpointError, safetensors_file
from minifw_tests.comparing import DTYPES, assert_same
from minifw_tests.serialization.samples import assert_identical, everything, loaded, saved

FIXTURES = pathlib.Path(__file__).with_name("fixtures")
OURS = (FIXTURES / "format-1.safetensors").read_bytes()
THEIRS = (FIXTURES / "pytorch-2.13.pt").read_bytes()


def pytorch_sample(fw):
    """What `fixtures/pytorch-2.13.pt` holds."""
    base = fw.arange(12.0).reshape(3, 4)
    return {
        "model": collections.OrderedDict(weight=base, tied=base.T, part=base[1:, ::2]),
        "dtypes": [fw.tensor([0, 3]).to(getattr(fw, name)) for name in DTYPES],
        "shapes": (fw.tensor(1.5), fw.zeros(0, 2), fw.ones(1).expand(2, 3)),
        "parameter": fw.nn.Parameter(fw.ones(2)),
        "plain": {0: float("inf"), (1, 2): [None, True, 2**70, "é", b"\xff", b"", {1}, 2j]},
        "milestones": collections.Counter([3, 3]),
        "numpy": [np.float64(0.5), *[np.arange(6, dtype=np.uint32).reshape(2, 3).T] * 2],
        "descriptions": [fw.Size([2]), fw.float16, fw.device("cuda", 1)],
    }


def test_pytorchs_file_loads_without_pytorch():
    found = loaded(THEIRS)
    assert_identical(found, pytorch_sample(minifw))
    found["model"]["weight"].zero_()
    assert not found["model"]["tied"].any()
    assert not found["model"]["part"].any()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("is_zip", [True, False])
def test_each_protocol_and_container_loads(torch, protocol, is_zip):
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": is_zip}
    data = saved(pytorch_sample(torch), torch, **options)
    for weights_only in (None, False):
        assert_identical(loaded(data, weights_only=weights_only), pytorch_sample(minifw))


def test_a_run_that_pytorch_saved_goes_on_here(torch):
    def build(fw):
        net = fw.nn.Sequential(fw.nn.Linear(3, 4), fw.nn.BatchNorm1d(4), fw.nn.Dropout())
        optimizer = fw.optim.Adam(net.parameters(), 0.1)
        return net, optimizer, fw.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4])

    def train(fw, net, optimizer, schedule):
        for _ in range(3):
            optimizer.zero_grad()
            (net(fw.rand(5, 3) + fw.randn(1)) - fw.rand(5, 4)).square().mean().backward()
            optimizer.step(), schedule.step()
        return net[0].weight, net[1].running_var, schedule.get_last_lr()

    torch.manual_seed(0)
    train(torch, *(theirs := build(torch)))
    data = saved(
        [*(p.state_dict() for p in theirs), torch.get_rng_state(), torch.__version__], torch
    )
    *states, rng, version = loaded(data)
    for part, state in zip(ours := build(minifw), states, strict=True):
        part.load_state_dict(state)
    minifw.set_rng_state(rng)
    assert_same(train(minifw, *ours), train(torch, *theirs), 1e-5)
    assert version == str(torch.__version__)


def test_what_minifw_lacks_is_refused_by_name(torch):
    for obj, name in [
        (torch.nn.Linear(1, 1), r"torch\.nn\.modules\.linear\.Linear.*weights_only=False"),
        (torch.empty(1, dtype=torch.bits8), "bits8, a dtype that minifw lacks"),
        (torch.ones(1, dtype=torch.complex64).expand(9).conj(), "expanded, lazy conjugate"),
        (np.zeros(1, "f4,f4"), "records.*weights_only=False"),
    ]:
        with pytest.raises(CheckpointError, match=name):
            loaded(saved(obj, torch))


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("name", [d._name for d in (*dtypes.COMPLEX, *dtypes.FOR_STORAGE)])
def test_the_rarer_dtypes_go_both_ways(torch, name, zipped):
    theirs = (2.0 ** torch.arange(6).view(2, 3)).to(getattr(torch, name))
    ours = minifw.tensor(theirs.tolist()).to(getattr(minifw, name))
    options = {"_use_new_zipfile_serialization": zipped}
    for found in (
        loaded(saved([theirs, theirs[1]], torch, **options)),
        loaded(saved([ours, ours[1]], **options)),
    ):
        assert [(x.dtype, x.tolist()) for x in found] == [
            (x.dtype, x.tolist()) for x in (ours, ours[1])
        ]
    back = torch.load(io.BytesIO(saved(ours[1:])))
    assert (back.dtype, back.tolist()) == (theirs.dtype, theirs[1:].tolist())


def test_lazy_conjugates_and_sparse_tensors_load(torch):
    z, sparse = torch.tensor([1 + 2j]), torch.tensor([[0, 2.0], [3, 0]]).to_sparse()
    found = loaded(saved([z.conj(), z.clone().conj().imag, sparse], torch))
    assert [x.to_dense().tolist() for x in found] == [[1 - 2j], [-2], [[0, 2], [3, 0]]]
    with warnings.catch_warnings(action="ignore"):
        back = torch.load(io.BytesIO(saved(found[2].t())))
    assert back.to_dense().tolist() == [[0, 3], [2, 0]]


def test_a_file_without_checksums_loads(torch):
    torch.serialization.set_crc32_options(False)
    try:
        data = saved(pytorch_sample(torch), torch)
    finally:
        torch.serialization.set_crc32_options(True)
    assert_identical(loaded(data), pytorch_sample(minifw))


@pytest.mark.parametrize("folder", ["", "model/", "runs/model/", "model\\"])
def test_a_file_that_was_unzipped_and_zipped_again_loads(folder):
    source = zipfile.ZipFile(io.BytesIO(THEIRS))
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target:
        target.mkdir("__MACOSX")
        target.writestr(f"__MACOSX/{folder}._data.pkl", "litter")
        for name in sorted(source.namelist()):
            target.writestr(folder + name.partition("/")[2], source.read(name))
    assert_identical(loaded(file.getvalue()), pytorch_sample(minifw))


def test_the_older_format_can_be_followed_by_more_and_tells_when_it_is_cut():
    data = saved(minifw.arange(50), _use_new_zipfile_serialization=False)
    file = io.BytesIO(data + saved("next", _use_new_zipfile_serialization=False))
    assert (minifw.load(file).sum(), minifw.load(file)) == (1225, "next")
    for length in range(20, len(data), 7):
        with pytest.raises(CheckpointError, match="truncated"):
            loaded(data[:length])


@pytest.mark.parametrize("weights_only", [None, False])
def test_python_2s_strings_follow_the_encoding(weights_only):
    data = with_pickle(b"U\x04caf\xe9")
    assert loaded(data, encoding="latin1", weights_only=weights_only) == "café"
    assert loaded(data, encoding="bytes", weights_only=weights_only) == b"caf\xe9"
    with pytest.raises(CheckpointError, match="encoding='latin1'"):
        loaded(data, weights_only=weights_only)


def rezipped(change=lambda data: data, member="data.pkl"):
    source = zipfile.ZipFile(io.BytesIO(THEIRS))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as target:
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, change(data) if name.endswith(f"/{member}") else data)
    return file.getvalue()


def zipped(name, data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as target:
        target.writestr(name, data)
        target.writestr("minifw.format", "3")
    return file.getvalue()


def with_pickle(program):
    return rezipped(lambda _: b"\x80\x02" + program + b".")


def value(obj):
    return pickle.dumps(obj, 2)[2:-1]


def tensor_at(offset, shape, strides, count=12, device="cpu"):
    """The pickle of a view of the fixture's first storage, which has 12 elements."""
    storage = b"(%bctorch\nFloatStorage\n%b%b%btQ" % tuple(
        map(value, ("storage", "0", device, count))
    )
    view = b"".join(map(value, (offset, shape, strides)))
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + view + b"tR"


def with_header(change):
    length = int.from_bytes(OURS[:8], "little")
    change(header := json.loads(OURS[8 : 8 + length]))
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + OURS[8 + length :]


def with_structure(change):
    """Our own fixture, with another structure under a checksum that fits."""
    entries, metadata = safetensors_file.read(io.BytesIO(OURS), len(OURS))
    metadata["minifw.structure"] = change(metadata["minifw.structure"])
    header = safetensors_file.header_for(entries, metadata)
    safetensors_file.write(file := io.BytesIO(), header, entries)
    return file.getvalue()


def test_code_is_run_only_on_request(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for protocol in (2, 4):
        with pytest.raises(CheckpointError, match=r"holds posix\.mkdir, .*weights_only=False"):
            loaded(data := rezipped(lambda _, p=protocol: pickle.dumps(Call(), p)))
    with pytest.raises(RuntimeError, match="pickle_module runs code"):
        loaded(data, pickle_module=pickle, weights_only=True)
    assert os.listdir(tmp_path) == []
    loaded(data, weights_only=False)
    assert os.listdir(tmp_path) == ["made"]


BAD_FILES = {
    "is empty": b"",
    "truncated: it has 5 bytes": OURS[:5],
    "truncated or corrupt.*claims a header": OURS[:100],
    "is truncated: it has .* but should have": OURS[:-1],
    "is corrupt: it has .* but should have": OURS + b"\0",
    "do not match the checksum": OURS[:-1] + b"\7",
    "header is not JSON": OURS[:20] + b"\xff" + OURS[21:],
    "truncated: the index at the end": THEIRS[:-30],
    "Bad CRC": THEIRS.replace(b"milestones", b"millstones"),
    "HTML": b"\n<!DOCTYPE html><html>Not found</html>",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n",
    "bare pickle": pickle.dumps({"a": [1, 2, 3]}),
    "no checkpoint: it starts with b'Entry not": b"Entry not found",
    "format 2, but": with_header(lambda h: h["__metadata__"].update({"minifw.format": "2"})),
    "do not fit after": with_header(lambda h: h["tracked"].update(shape=[2**40, 2**20])),
    "'tracked' in F6_E2M3": with_header(lambda h: h["tracked"].update(dtype="F6_E2M3")),
    "offset 999 does not lie within": with_structure(lambda s: s.replace('w":[12,', 'w":[999,')),
    "more than 100 deep": with_structure(
        lambda s: '{"leaves":[],"root":' + '{"list":[' * 101 + "]}" * 101 + "}"
    ),
    "unzip it first": zipped("model.pt", THEIRS),
    "format 3, but": zipped("data.pkl", b""),
    "big-endian": rezipped(lambda _: b"big", "byteorder"),
    "storage '0' has 48 bytes": with_pickle(tensor_at(0, (1,), (1,), count=2**40)),
    r"shape \[13\].*not lie within": with_pickle(tensor_at(0, (13,), (1,))),
    r"strides \[-1\].*not lie within": with_pickle(tensor_at(0, (2,), (-1,))),
    "offset -1 does not lie within": with_pickle(tensor_at(-1, (), ())),
    "not all valid integers": with_pickle(tensor_at(0, (-2,), (0,))),
    "for mps:0.*map_location='cpu'": with_pickle(tensor_at(0, (1,), (1,), device="mps:0")),
    "container from a Tensor": with_pickle(
        b"c__builtin__\nset\n" + tensor_at(0, (2**50,), (0,)) + b"\x85R"
    ),
    "nested more than 100": with_pickle(b")" + b"\x85" * 20_000),
    "calls <class 'list'>": with_pickle(b"c__builtin__\nlist\n)R"),
    "is corrupt: TypeError": with_pickle(b"c__builtin__\nbytearray\n" + value((2**33,)) + b"R"),
    "key of more than": with_pickle(b"})" + b"q\0h\0\x86" * 60 + b"Ns"),
    "sets the state of a dtype": with_pickle(b"ctorch\nfloat32\n" + value({"itemsize": 1}) + b"b"),
    "expected 1099511627776 bytes": with_pickle(b"\x8e" + (2**40).to_bytes(8, "little")),
    "opcode INST": with_pickle(b"(ios\nsystem\n"),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause_and_costs_no_memory(tmp_path, cause):
    (path := tmp_path / "model.pt").write_bytes(BAD_FILES[cause])
    minifw.ones(1, dtype=minifw.bfloat16)  # its import is not the reader's cost
    tracemalloc.start()
    try:
        with pytest.raises(CheckpointError, match=rf"model\.pt .*{cause}"):
            minifw.load(path)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_a_file_from_a_gpu_loads_where_map_location_says():
    data, seen = with_pickle(tensor_at(1, (2,), (3,), device="cuda:7")), []
    function = lambda memory, device: seen.append(device) or memory  # noqa: E731
    for place in ("cpu", minifw.device("cpu"), {"cuda:7": "cpu"}, function):
        assert loaded(data, map_location=place).tolist() == [1, 4]
    assert seen == ["cuda:7"]


@st.composite
def damaged(draw, original, alphabet=st.binary(max_size=4)):  # noqa: B008
    data = original
    for _ in range(draw(st.integers(1, 3))):
        start, new = draw(st.sampled_from(range(len(data) + 1))), draw(alphabet)
        removed = draw(st.sampled_from([len(new)] * 6 + [0, 1, len(data)]))
        data = data[:start] + new + data[start + removed :]
    return data


@settings(max_examples=300)
@given(st.data(), st.booleans())
def test_a_damaged_file_is_refused_or_is_whole(data, is_ours):
    original, expected = (OURS, everything()) if is_ours else (THEIRS, pytorch_sample(minifw))
    with contextlib.suppress(CheckpointError):
        assert_identical(loaded(data.draw(damaged(original))), expected)


@settings(max_examples=300)
@given(st.data(), st.booleans())
def test_damage_under_a_valid_checksum_raises_nothing_but_a_checkpoint_error(data, is_ours):
    if is_ours:
        file = with_structure(lambda s: data.draw(damaged(s, st.text("0129-,", max_size=2))))
    else:
        file = rezipped(lambda program: data.draw(damaged(program)))
    with contextlib.suppress(CheckpointError):
        assert repr(loaded(file))  # it reads the elements of every view that was accepted


def test_a_callers_mistake_is_not_blamed_on_the_file(tmp_path):
    minifw.save(minifw.ones(2), path := tmp_path / "whole.pt")
    with pytest.raises(KeyError, match="cpu"):
        minifw.load(path, lambda tensor, saved_on: {}[saved_on])
    with pytest.raises(TypeError, match="map_location must return a tensor"):
        minifw.load(path, lambda tensor, saved_on: "cpu")
    with open(path, "ab") as file, pytest.raises(io.UnsupportedOperation):
        minifw.load(file)
    minifw.save(minifw.ones(2), buffer := io.BytesIO())
    with pytest.raises(RuntimeError, match=r"seek\(0\)"):
        minifw.load(buffer)
