"""TLS and proxy failures, against servers on loopback."""

import datetime
import ipaddress
import ssl
import sys

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from burdencast.lib.errors import RunError
from burdencast.lib.readers import read


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The backoff before each retry. The environment's own proxies are removed."""
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"]:
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setattr("tenacity.nap.time.sleep", (seconds := []).append)
    return seconds


def write_self_signed_certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    builder = builder.add_extension(x509.SubjectAlternativeName([address]), critical=False)
    pem, key_format = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    path.write_bytes(
        key.private_bytes(pem, key_format, serialization.NoEncryption())
        + builder.sign(key, hashes.SHA256()).public_bytes(pem)
    )
    return path


def test_rejected_certificate_is_named_without_retry(http_server, waits, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(write_self_signed_certificate(tmp_path / "server.pem"))

    def accept_tls_connection():
        connection, address = http_server.socket.accept()
        return context.wrap_socket(connection, server_side=True), address

    http_server.get_request = accept_tls_connection
    with pytest.raises(RunError, match=r"TLS certificate of https://127.* \(self.signed"):
        read(http_server.url.replace("http", "https") + "/a.csv")
    assert not waits


@pytest.mark.parametrize("scheme", ["socks5", "socks4"])
def test_unsupported_proxy_is_named_without_retry(scheme, http_server, waits, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    address = http_server.url.removeprefix("http://")
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hunter2@{address}")
    with pytest.raises(RunError, match=f"proxy ALL_PROXY={scheme}://{address}") as raised:
        read(f"{http_server.url}/a.csv")
    assert not waits and "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("status", "retry_count"), [(407, 0), (503, 3)])
def test_failing_proxy_is_named(status, retry_count, http_server, waits, monkeypatch):
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.setenv("HTTPS_PROXY", http_server.url)
    http_server.answer = lambda path: (status, b"")
    with pytest.raises(RunError, match=f"through the proxy HTTPS_PROXY={http_server.url}"):
        read(http_server.url.replace("http", "https") + "/a.csv")
    assert len(waits) == retry_count
