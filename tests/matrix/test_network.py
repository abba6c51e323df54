"""Bad replies, retries, credentials, proxies and certificates."""

import os
import shutil
import socket
import ssl
import subprocess
import time
from pathlib import Path

import pytest

from tests.matrix.indexes import LINUX, PYPI, Raw, Site, basic, wheel
from tests.matrix.proxy import Proxy
from tests.matrix.support import point_at, publish, rows, update
from tests.support.tools import program
from torchready.actions.update.access import package_index, pips_default_index
from torchready.model.errors import UserError
from torchready.system.matrix_files import bundled_matrix, stored_matrix_marker

pytestmark = pytest.mark.slow

SPOILERS = {
    "cut off": lambda body: Raw(body[: len(body) // 2], length=len(body)),
    "cut off with no length": lambda body: Raw(body[: len(body) // 2]),
    "cut off between two links": lambda body: Raw(b"\n".join(body.splitlines()[:5]) if b"\n" in body else body[:-2]),
    "empty": lambda body: Raw(length=0),
    "an empty list": lambda body: Raw(b'{"files": []}' if body.startswith(b"{") else b"<html><body></body></html>"),
    "a login page": lambda body: Raw(b'<html><body><a href="/login">Sign in</a></body></html>'),
    "other JSON": lambda body: Raw(b'{"files": [{"url": 5}]}'),
    "binary": lambda body: Raw(bytes(range(256))),
    "bad gzip": lambda body: Raw(body, headers=(("Content-Encoding", "gzip"),)),
    "too long": lambda body: Raw(length=1 << 40),
    "an error": lambda body: Raw(status=503),
    "a circle": lambda body: Raw(status=302, headers=(("Location", "."),)),
}


@pytest.fixture
def pauses(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


@pytest.fixture
def store(site):
    """An earlier update's, which a failure must leave alone."""
    path = Path(stored_matrix_marker(os.environ))
    path.parent.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("store-format-1.jsonl"), path)
    return path


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """The file of a self-signed one for the loopback address, and a server's context with it."""
    cert, key = (tmp_path_factory.mktemp("tls") / name for name in ("cert.pem", "key.pem"))
    options = ["-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=loopback"]
    options += ["-addext", "subjectAltName=IP:127.0.0.1"]
    options += ["-addext", "extendedKeyUsage=serverAuth", "-keyout", key, "-out", cert]
    subprocess.run([program("openssl"), "req", *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    return str(cert), context


def refusal(sandbox):
    outcome = sandbox.bare("matrix", "update")
    assert (outcome.code, outcome.out) == (2, "")
    assert outcome.err.splitlines()[-1].startswith("torchready: ")
    return outcome.err


def with_login(url, login):
    return url.replace("://", f"://{login}@")


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize("path", [f"{PYPI}/torch/", "/whl/torch/", "/whl/cpu/torchvision/"])
def test_a_bad_page_leaves_the_old_data_in_use(site, sandbox, store, path, spoiler):
    before = store.read_bytes()
    site.spoil(path, SPOILERS[spoiler])
    assert refusal(sandbox).endswith("; the old data stays in use\n")
    assert store.read_bytes() == before
    assert list(store.parent.iterdir()) == [store]


@pytest.mark.parametrize("spoiler", ["cut off", "empty", "binary", "a login page"])
@pytest.mark.parametrize("beside", [False, True])
def test_a_bad_wheel_or_bad_metadata_stores_nothing(site, sandbox, spoiler, beside):
    site.pypi.append(new := wheel("xformers", "9.0", LINUX, "torch==2.5.1"))
    site.serves_metadata, site.serves_ranges = beside, False
    site.spoil(f"/pypi/files/{new.filename}{'.metadata' * beside}", SPOILERS[spoiler])
    assert new.filename in refusal(sandbox)
    assert not os.path.exists(stored_matrix_marker(os.environ))


def test_passing_faults_are_tried_again_after_a_pause(site, sandbox, monkeypatch, pauses):
    monkeypatch.delenv("PIP_RETRIES")
    publish(site)
    site.spoil(f"{PYPI}/torch/", SPOILERS["an error"], times=2)
    site.spoil("/whl/torch/", SPOILERS["cut off with no length"], times=1)
    site.spoil("/whl/cpu/torch/", lambda body: Raw(status=429, headers=(("Retry-After", "7"),)), times=1)
    outcome = sandbox.bare("matrix", "update")
    assert outcome.code == 0
    assert outcome.err.count("trying again") == 4
    assert pauses == [0.25, 0.5, 0.25, 7]
    assert "whl/cu190" in rows("torch", "9.0.0", "linux-x86_64")


def test_pips_number_of_retries_is_kept(site, sandbox, monkeypatch, pauses):
    monkeypatch.setenv("PIP_RETRIES", "2")
    site.spoil(f"{PYPI}/torch/", SPOILERS["an error"])
    assert "HTTP 503" in refusal(sandbox)
    assert len(site.requests) == 3


def test_a_server_that_is_silent_or_gone_is_named(site, sandbox, monkeypatch):
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "0.2")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host = f"127.0.0.1:{silent.getsockname()[1]}"
        point_at(monkeypatch, f"http://{host}")
        assert f"from {host}: it did not answer in time" in refusal(sandbox)
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "30")
    assert f"from {host}: it cannot be reached" in refusal(sandbox)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("TORCHREADY_MIRROR", "{url}/elsewhere", "there is no PyTorch index at that address"),
        ("TORCHREADY_MIRROR", "/srv/wheels", "TORCHREADY_MIRROR is not a well-formed"),
        ("TORCHREADY_MIRROR", "http://me:hunter/2@127.0.0.1/whl", "TORCHREADY_MIRROR is not a well-formed"),
        ("PIP_INDEX_URL", "{url}/pypi/elsewhere", "has no page for torch"),
        ("PIP_NO_INDEX", "1", "pip is told to use no package index (PIP_NO_INDEX)"),
        ("PIP_TIMEOUT", "soon", "`timeout` must be a number"),
        ("PIP_PROXY", "socks5://me:hunter@127.0.0.1:1", "the proxy's address is not a well-formed"),
    ],
)
def test_a_bad_setting_gets_one_clear_line(site, sandbox, monkeypatch, name, value, words):
    monkeypatch.setenv(name, value.format(url=site.url))
    said = refusal(sandbox)
    assert words in said and "hunter" not in said


def test_a_mirror_that_names_one_directory_is_refused(site, sandbox, monkeypatch):
    monkeypatch.setenv("TORCHREADY_MIRROR", f"{site.url}/whl/cu128/")
    outcome = sandbox.bare("matrix", "update")
    assert (outcome.code, outcome.out) == (2, "")
    assert "leave /cu128 off its end" in outcome.err


def test_a_companion_that_the_package_index_blocks_keeps_its_data(site):
    site.pypi = [one for one in site.pypi if one.project != "vllm"]
    assert "no page for vllm" in update()
    assert rows("vllm", "0.33.0", "linux-x86_64")


def test_credentials_are_sent_but_never_shown_or_stored(site, sandbox, monkeypatch, pauses):
    publish(site)
    site.login = "me:hünter/2"
    monkeypatch.setenv("PIP_RETRIES", "1")
    site.spoil("/whl/torch/", SPOILERS["cut off"], times=1)
    point_at(monkeypatch, with_login(site.url, "me:h%C3%BCnter%2F2"))
    outcome = sandbox.bare("matrix", "update")
    assert outcome.code == 0
    assert rows("torch", "9.0.0", "linux-x86_64")["pypi"].evidence == "seen"
    assert "nter" not in outcome.out.replace(str(sandbox.root), "") + outcome.err
    assert b"127.0.0.1" not in Path(stored_matrix_marker(os.environ)).read_bytes()

    point_at(monkeypatch, with_login(site.url, "me:hunter3"))
    said = refusal(sandbox)
    assert "wants valid credentials" in said and "hunter" not in said


def test_credentials_come_from_netrc_too(site, sandbox, monkeypatch):
    site.login = "me:hunter2"
    (sandbox.root / "netrc").write_text("machine 127.0.0.1 login me password hunter2\n")
    monkeypatch.setenv("NETRC", str(sandbox.root / "netrc"))
    assert sandbox.bare("matrix", "update").code == 0


def test_credentials_do_not_follow_a_redirect_to_another_server(site, monkeypatch):
    point_at(monkeypatch, with_login(site.url, "me:hunter2"))
    with Site() as other:
        publish(other)
        site.spoil(f"{PYPI}/torch/", lambda body: Raw(status=302, headers=(("Location", f"{other.url}{PYPI}/torch/"),)))
        update()
    assert rows("torch", "9.0.0", "linux-x86_64")["pypi"].variant == "cu190"
    assert {request.authorization for request in site.requests} == {basic("me:hunter2")}
    assert {request.authorization for request in other.requests} == {None}


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY", "PIP_PROXY"])
def test_every_request_goes_through_the_proxy(site, sandbox, monkeypatch, variable):
    monkeypatch.delenv("no_proxy")
    with Proxy(site.url, login="me:hunter2") as proxy:
        monkeypatch.setenv(variable, f"http://me:hunter2@{proxy.address}")
        update()
        assert len(proxy.asked) == len(site.requests) > 0
        monkeypatch.setenv(variable, f"me:hunter3@{proxy.address}")
        said = refusal(sandbox)
    assert "the proxy wants valid credentials" in said and "hunter" not in said
    assert "the proxy cannot be reached" in refusal(sandbox)


def test_no_proxy_is_honoured(site, monkeypatch):
    with Proxy(site.url) as proxy:
        monkeypatch.setenv("http_proxy", f"http://{proxy.address}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        update()
    assert site.requests and not proxy.asked


def test_https_is_verified_and_tunnelled(site, sandbox, monkeypatch, certificate):
    with Site(tls=certificate[1]) as secure, Proxy(secure.url) as proxy:
        point_at(monkeypatch, secure.url)
        assert "is not trusted" in refusal(sandbox)
        monkeypatch.setenv("PIP_CERT", str(sandbox.root / "absent.pem"))
        assert "cannot load pip's certificates" in refusal(sandbox)
        monkeypatch.setenv("PIP_CERT", certificate[0])
        monkeypatch.delenv("no_proxy")
        monkeypatch.setenv("https_proxy", f"http://{proxy.address}")
        update()
    assert {method for method, _ in proxy.asked} == {"CONNECT"}


def test_the_index_and_a_trusted_host_come_from_pips_file(site, sandbox, monkeypatch, certificate):
    with Site(tls=certificate[1]) as secure:
        publish(secure)
        config = sandbox.root / "pip.conf"
        config.write_text(f"[global]\nindex-url = {secure.url}{PYPI}/\n[install]\ntrusted-host = 127.0.0.1\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(config))
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", site.url + PYPI)
        monkeypatch.delenv("PIP_INDEX_URL")
        # Should the file be missed, the default index is still out of reach.
        monkeypatch.setattr("torchready.actions.update.access.pips_default_index", lambda environ: site.url)
        update()
    assert "pypi" in rows("torch", "9.0.0", "linux-x86_64")


def test_with_no_index_configured_pip_is_asked_for_its_own(site, monkeypatch):
    from pip._internal.models.index import PyPI

    assert pips_default_index(os.environ) == PyPI.simple_url
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", site.url + PYPI)
    assert package_index(os.environ, bundled_matrix()) == PyPI.simple_url


@pytest.mark.parametrize("mirror", ["whl", "gpu-wheels"])
def test_pytorchs_index_in_pypis_place_is_passed_over(site, monkeypatch, mirror):
    monkeypatch.setenv("TORCHREADY_MIRROR", f"{site.url}/{mirror}")
    monkeypatch.setenv("PIP_INDEX_URL", f"{site.url}/{mirror}/cpu")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{site.url}/ours {site.url}{PYPI}")
    assert package_index(os.environ, bundled_matrix()) == site.url + PYPI


def test_without_any_pip_the_user_is_told_to_name_an_index(site, monkeypatch):
    monkeypatch.setattr("torchready.actions.update.access._pips", lambda environ: [])
    with pytest.raises(UserError, match="name one in PIP_INDEX_URL"):
        pips_default_index(os.environ)
