"""Datasets by name. Downloads are tested against a server on this computer."""

import shutil
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread
from types import SimpleNamespace

import pytest

import parenchyma as pa
from dicom_files import assert_same, small_echoes, small_volume
from parenchyma.io.saving import file_digest
from parenchyma.io.scans import datasets

MANIFEST = pa.io.read_manifest()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A manifest of one real dataset, "tiny", whose file is served from loopback."""
    served = pa.io.write_volume(small_volume(), tmp_path / "site" / "remote.nii.gz")
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served.parent))
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    entry = {
        "kind": "real",
        "url": f"http://127.0.0.1:{server.server_port}/",
        "folder": "lung/tiny",
        "inputs": {"gas": "gas.nii.gz"},
        "files": {"gas.nii.gz": {"remote": served.name, "sha256": file_digest(served)}},
    }
    monkeypatch.setattr(datasets, "read_manifest", lambda: {"tiny": entry})
    monkeypatch.setenv("PARENCHYMA_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def stop():
        server.shutdown()
        server.server_close()

    yield SimpleNamespace(
        served=served, requests=requests, stop=stop, local=tmp_path / "data/lung/tiny/gas.nii.gz"
    )
    stop()


def test_nothing_is_downloaded_unless_asked_and_then_only_once(site):
    with pytest.raises(pa.InputError, match="download=True") as caught:
        pa.io.load_dataset("tiny")
    assert str(site.local) in str(caught.value)
    assert not site.requests
    for _ in range(2):
        scan = pa.io.load_dataset("tiny", download=True)
    assert site.requests == ["/remote.nii.gz"]
    assert (scan.simulated, scan.mask, scan.truth) == (False, None, None)
    assert_same(scan.gas, small_volume())


def test_offline_the_message_says_where_to_put_the_file(site):
    site.stop()
    with pytest.raises(pa.InputError, match=r"offline.*remote\.nii\.gz") as caught:
        pa.io.load_dataset("tiny", download=True)
    assert str(site.local) in str(caught.value)
    shutil.copy(site.served, site.local)
    assert_same(pa.io.load_dataset("tiny").gas, small_volume())


def test_a_download_with_the_wrong_hash_is_discarded(site):
    site.served.write_bytes(b"a login page")
    with pytest.raises(pa.InputError, match="discarded"):
        pa.io.load_dataset("tiny", download=True)
    assert not list(site.local.parent.iterdir())


def test_a_changed_file_is_refused_until_it_is_downloaded_again(site):
    pa.io.write_volume(small_volume((2, 6, 8)), site.local)
    with pytest.raises(pa.InputError, match="does not match its published hash"):
        pa.io.load_dataset("tiny")
    assert_same(pa.io.load_dataset("tiny", download=True).gas, small_volume())


def test_every_entry_has_its_source_and_licence_and_real_ones_are_pinned():
    for entry in MANIFEST.values():
        assert entry["description"] and entry["source"] and entry["licence"]
        if entry["kind"] == "real":
            assert len(entry["url"].split("/")[5]) == 40
            assert all(len(file["sha256"]) == 64 for file in entry["files"].values())


@pytest.mark.parametrize("name", [name for name, entry in MANIFEST.items() if entry["kind"] == "simulated"])
def test_simulated_sets_carry_their_truth(name):
    scan, entry = pa.io.load_scan(name, gas=None), MANIFEST[name]
    assert scan.simulated
    assert all(getattr(scan, role) is not None for role in entry["inputs"])
    for parameter, value in entry["parameters"].items():
        assert getattr(scan.truth, parameter) == pytest.approx(value, rel=0.05)


def test_own_files_win_over_the_dataset(tmp_path):
    scan = pa.io.load_scan("liver_simulated", echoes=pa.io.write_echoes(small_echoes(), tmp_path), roi=None)
    assert (scan.simulated, scan.roi) == (False, None)
    assert_same(scan.echoes, small_echoes())
    assert pa.io.load_scan("liver_simulated", echoes=scan.echoes).echoes is scan.echoes
    assert pa.io.load_scan(echoes=scan.echoes, roi="").roi is None


def test_misnamed_and_incomplete_requests():
    with pytest.raises(pa.InputError, match="Did you mean 'lung_simulated'"):
        pa.io.load_dataset("lung_simulatd")
    with pytest.raises(pa.InputError, match="Did you mean 'echoes'"):
        pa.io.load_scan(echos="folder")
    with pytest.raises(pa.InputError, match="No scan was given"):
        pa.io.load_scan("lung_simulated", mask="mask.nii.gz")
