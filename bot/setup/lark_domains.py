"""This module picks the hosts for the API and app registration, before and after a scan finds international Lark."""

import re
from dataclasses import dataclass

from bot.setup import CannotSetUp
from config.settings import DOMAIN

ACCOUNTS = {"feishu": "https://accounts.feishu.cn", "lark": "https://accounts.larksuite.com"}
_URL = r"https?://\S+"


@dataclass(frozen=True)
class Host:
    domain: str
    """This has the form that `lark.domain` accepts."""
    accounts: str


@dataclass(frozen=True)
class Hosts:
    """These are the hosts as the command-line options gave them."""

    domain: str | None
    accounts_url: str | None
    lark_domain: str | None
    lark_accounts_url: str | None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            pattern, wanted = (DOMAIN, "feishu, lark or a URL") if name.endswith("domain") else (_URL, "a URL")
            if value is not None and not re.fullmatch(pattern, value):
                raise CannotSetUp(f"--{name.replace('_', '-')}: {value!r} is not {wanted}, such as https://HOST.")

    @property
    def first(self) -> Host:
        return _host(self.domain or "feishu", self.accounts_url)

    @property
    def international(self) -> Host:
        """Return the host for international Lark. A custom host is replaced by a public one only on request."""
        first = self.first
        if self.lark_domain:
            return _host(self.lark_domain, self.lark_accounts_url)
        domain = "lark" if first.domain in ACCOUNTS else first.domain
        return _host(domain, self.lark_accounts_url or self.accounts_url)


def _host(domain: str, accounts: str | None) -> Host:
    return Host(domain, (accounts or ACCOUNTS.get(domain, domain)).rstrip("/"))
