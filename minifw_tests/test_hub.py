"""`hub`: downloads from a server on loopback, the cache, and local entry points."""

import hashlib
import io
import sys
import zipfile

import pytest

import minifw
from minifw import hub
from minifw.serialization import CheckpointError
from minifw_tests import serving
from minifw_tests.processes import python

server = serving.server


def saved(value):
    minifw.save(value, file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(hub, "_hub_dir", None)
    return tmp_path / "hub" / "checkpoints"


@pytest.fixture
def name(server):
    data = saved({"w": minifw.arange(3)})
    name = f"net-{hashlib.sha256(data).hexdigest()[:8]}.pth"
    server.files = {name: data}
    return name


def test_weights_are_fetched_once(server, name, cache, capsys):
    for _ in range(2):
        state = hub.load_url(f"{server.url}/good/{name}", check_hash=True, progress=False)
        assert state["w"].tolist() == [0, 1, 2]
    assert len(server.requests) == 1
    assert list(cache.iterdir()) == [cache / name]
    assert capsys.readouterr().err == ""


def test_check_hash_replaces_a_damaged_file_in_the_cache(server, name, cache):
    cache.mkdir(parents=True)
    (cache / name).write_bytes(b"half")
    assert "w" in hub.load_state_dict_from_url(f"{server.url}/good/{name}", check_hash=True)


@pytest.mark.parametrize(
    ("manner", "check_hash", "error", "message"),
    [
        ("absent", False, OSError, "404"),
        ("cut", False, OSError, "ended after 20"),
        ("wrong", True, RuntimeError, "SHA256 checksum"),
        ("wrong", False, CheckpointError, None),
    ],
)
def test_a_bad_download_leaves_nothing(server, name, cache, manner, check_hash, error, message):
    with pytest.raises(error, match=message) as raised:
        hub.load_state_dict_from_url(f"{server.url}/{manner}/{name}", check_hash=check_hash)
    getattr(raised.value, "close", list)()  # an HTTPError holds its connection
    assert list(cache.iterdir()) == []


def test_code_runs_only_on_request_and_its_file_is_kept(server):
    server.files = {"model.pt": saved(minifw.nn.Linear(3, 2))}
    with pytest.raises(CheckpointError, match="weights_only=False"):
        hub.load_url(f"{server.url}/good/model.pt")
    assert hub.load_url(f"{server.url}/good/model.pt", weights_only=False).in_features == 3
    assert len(server.requests) == 1


def test_a_url_cannot_name_a_file_outside_the_cache(server, name, cache):
    server.files["..%2F..%2Fout"] = server.files[name]
    hub.load_url(f"{server.url}/good/..%2F..%2Fout")
    assert [path.name for path in cache.iterdir()] == ["..%2F..%2Fout"]
    for ending in ("..", ""):
        with pytest.raises(ValueError, match="pass file_name"):
            hub.load_url(f"{server.url}/good/{ending}")


def test_a_zipped_checkpoint_under_another_name(server, name, tmp_path):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("../inner.pth", server.files[name])
    server.files["old.zip"] = packed.getvalue()
    with pytest.warns(UserWarning, match="cannot be checked"):
        state = hub.load_url(f"{server.url}/good/old.zip", tmp_path, file_name="a", check_hash=True)
    assert "w" in state
    assert list(tmp_path.iterdir()) == [tmp_path / "a"]


def test_a_file_url(tmp_path):
    (tmp_path / "from").write_bytes(b"abc")
    hub.download_url_to_file((tmp_path / "from").as_uri(), tmp_path / "to", "BA7816BF")
    assert (tmp_path / "to").read_bytes() == b"abc"


def test_the_cache_is_pytorchs(torch, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    for variable in ("TORCH_HOME", "XDG_CACHE_HOME"):
        assert hub.get_dir() == torch.hub.get_dir()
        monkeypatch.delenv(variable)
    assert hub.get_dir() == torch.hub.get_dir()
    hub.set_dir(tmp_path)
    assert hub.get_dir() == str(tmp_path)


def test_local_entry_points(tmp_path):
    (tmp_path / "hubconf.py").write_text('def _f(): ...\ndef net(a, b):\n "Adds."\n return a + b')
    path = sys.path.copy()
    assert hub.load(tmp_path, "net", 1, b=2, source="local") == 3
    assert (hub.list(tmp_path), hub.help(tmp_path, "net"), sys.path) == (["net"], "Adds.", path)
    with pytest.raises(RuntimeError, match="no callable 'other'"):
        hub.load(tmp_path, "other", source="local")
    with pytest.raises(RuntimeError, match='source="local"'):
        hub.load("owner/repository", "net")
    (tmp_path / "hubconf.py").write_text('dependencies = ["numpy", "not_installed"]')
    with pytest.raises(RuntimeError, match="needs not_installed"):
        hub.list(tmp_path)


def test_importing_minifw_loads_nothing_for_downloads():
    code = "import sys, minifw; print({'urllib.request', 'tqdm'} & set(sys.modules))"
    assert python("-c", code).stdout == "set()\n"
