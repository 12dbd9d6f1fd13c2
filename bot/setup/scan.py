"""This module creates the Lark app with one scan of a QR code."""

import io
import os
import queue
import sys
import threading
from dataclasses import dataclass, field
from typing import Any

import segno
import typer

from bot.lark.sdk import RegisterAppError, register_app
from bot.setup import CannotSetUp, lark_scopes
from bot.setup.lark_domains import Host, Hosts

ANSWER_SECONDS = 30
_BY_HAND = "create an app in the developer console and pass its --app-id"
_REFUSALS = {
    "access_denied": f"The new app was declined in Lark. Run this again, or {_BY_HAND}.",
    "expired_token": "The QR code expired before it was confirmed. Run this again for a new one.",
}


@dataclass(frozen=True)
class Registered:
    app_id: str
    app_secret: str = field(repr=False)
    domain: str
    scanner: str | None
    brand: str
    """This is "feishu" or "lark". If Lark does not say, it is the domain."""


def register(hosts: Hosts) -> Registered:
    """Register an app. The SDK's requests have no timeout, so it runs in a thread that can be abandoned."""
    if not any(map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))):  # The SDK's client knows only these.
        os.environ["REQUESTS_CA_BUNDLE"] = os.environ.get("SSL_CERT_FILE", "")
    updates: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_run_flow, args=(hosts, updates), daemon=True).start()
    host, timeout = hosts.first, ANSWER_SECONDS
    while True:
        try:
            update = updates.get(timeout=timeout)
        except queue.Empty:
            update = TimeoutError()
        match update:
            case Exception():
                raise _explained(update, host)
            case {"url": url, "expire_in": seconds}:
                _show(url, seconds)
                timeout += seconds
            case {"status": "domain_switched"}:
                host = hosts.international
            case {"client_id": app_id, "client_secret": secret}:
                person = update.get("user_info", {})
                host = hosts.international if person.get("tenant_brand") == "lark" else host
                brand = person.get("tenant_brand") or host.domain
                return Registered(app_id, secret, host.domain, person.get("open_id"), brand)


def _run_flow(hosts: Hosts, updates: queue.SimpleQueue[Any]) -> None:
    try:
        app = register_app(
            on_qr_code=updates.put,
            on_status_change=updates.put,
            source="carryon",
            domain=hosts.first.accounts,
            lark_domain=hosts.international.accounts,
            app_preset={"name": "Carryon", "desc": "Runs a coding agent"},
            addons={
                "scopes": {"tenant": list(lark_scopes.SCOPES)},
                "events": {"items": {"tenant": list(lark_scopes.EVENTS)}},
                "callbacks": {"items": list(lark_scopes.CALLBACKS)},
            },
            create_only=True,  # An existing app may have another program that takes a share of its events.
        )
    except Exception as error:
        updates.put(error)
    else:
        updates.put(app)


def _explained(error: Exception, host: Host) -> CannotSetUp:
    if isinstance(error, RegisterAppError) and error.code:
        return CannotSetUp(_REFUSALS.get(error.code, f"Lark did not create the app ({error}). Instead, {_BY_HAND}."))
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return CannotSetUp(f"The certificate of {host.accounts} is not trusted. Name its CA in SSL_CERT_FILE.")
    answered = not isinstance(error, OSError) or isinstance(error, ValueError)
    cause = "does not answer as Lark's app registration does" if answered else "cannot be reached"
    return CannotSetUp(
        f"{host.accounts} {cause} ({type(error).__name__}). Check the network, any proxy, --domain and "
        "--accounts-url. If you had confirmed already, the app is in the developer console: pass its --app-id."
    )


def _show(url: str, seconds: int) -> None:
    drawing = io.StringIO()
    blocks = (sys.stdout.encoding or "").lower().startswith("utf")
    segno.make_qr(url, error="L").terminal(drawing, border=2, compact=blocks)
    typer.echo("\nScan this with Lark or Feishu on your phone, and confirm the new app:\n")
    for line in drawing.getvalue().splitlines():  # Colours are fixed, or a light terminal would invert the code.
        typer.secho(line, fg="bright_white", bg="black", color=None if blocks else True)
    typer.echo(f"\nOr open this link:\n{url}\n\nWaiting, for up to {max(1, round(seconds / 60))} min. Ctrl-C gives up.")
