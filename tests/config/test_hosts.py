import pytest

from config.hosts import download_host


@pytest.mark.parametrize(
    ("entry", "host"),
    [
        (" Mirror.Example.com. ", "mirror.example.com"),
        ("*.example.com", "*.example.com"),
        ("nexus", "nexus"),
        ("LocalHost", "localhost"),
        ("127.0.0.1", "127.0.0.1"),
        ("[::1]", "::1"),
        ("192.168.1.5", "192.168.1.5"),
        ("::ffff:10.0.0.5", "10.0.0.5"),
        ("203.0.113.5", "203.0.113.5"),
        ("[2001:DB8::1]", "2001:db8::1"),
    ],
)
def test_a_host_is_taken_however_it_is_spelt(entry, host):
    assert download_host(entry) == host


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("https://me:hush@example.com/simple", "give the host alone"),
        ("example.com/simple", "give the host alone"),
        ("example.com:8443", "has a port"),
        ("*", "set network = true"),
        ("*.com", "is not a pattern"),
        ("a*.example.com", "is not a pattern"),
        ("169.254.0.5", "not the address of a package server"),
        ("::ffff:169.254.0.5", "not the address of a package server"),
        ("fe80::5", "not the address of a package server"),
        ("224.0.0.5", "not the address of a package server"),
        ("[::]", "not the address of a package server"),
        ("0.0.0.0", "not the address of a package server"),
        ("a.example.com, b.example.com", "not one host name"),
        ("镜像.example.com", "ASCII"),
        ("127.1", "not one host name"),
        ("", "not one host name"),
    ],
)
def test_an_entry_that_could_not_work_says_how_to_correct_it(entry, said):
    with pytest.raises(ValueError, match=said) as raised:
        download_host(entry)
    assert "hush" not in str(raised.value)
