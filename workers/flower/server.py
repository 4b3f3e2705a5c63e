"""Flower's application with our defaults, pages and safeguards. This leans on the internals of the pinned version."""

import logging
import os
from typing import Any

import click
import flower.command
from flower.app import Flower
from tornado.options import options

from reconciler.config import Config
from workers.flower import pages
from workers.flower.fleet.backend import Backend
from workers.flower.fleet.guards import ForeignHost, is_loopback
from workers.flower.fleet.navigation import FlowerTemplates
from workers.flower.masking import MaskingFilter, MaskingInspector, masked
from workers.flower.progress import record_progress
from workers.flower.reconnecting import keep_listening

DEFAULTS = {
    "address": "127.0.0.1",
    "max_tasks": 10_000,  # About 5 kB each.
    "purge_offline_workers": 600,
    "tasks_columns": "app,reason,state,result,received,runtime,name,worker,uuid",
}


def prepare() -> None:
    """Runs before Flower reads its environment and flags, so that they override our defaults."""
    if flower.command.Flower is Server:
        return
    flower.command.Flower = Server
    for name, value in DEFAULTS.items():
        setattr(options, name, value)
    # Kubernetes sets this in every pod that shares a namespace with a Service named flower.
    if os.environ.get("FLOWER_PORT", "").startswith("tcp://"):
        del os.environ["FLOWER_PORT"]
    keep_listening()
    pages.mount()


class Server(Flower):  # type: ignore[misc]
    def __init__(self, **settings: Any) -> None:
        check_access(options)
        for handler in logging.getLogger().handlers:
            handler.addFilter(MaskingFilter())
        super().__init__(**settings, template_loader=FlowerTemplates(settings["template_path"]))
        self.fleet = Backend(Config.from_env().redis_url)
        self.inspector = MaskingInspector(self.io_loop, self.capp, options.inspect_timeout / 1000)
        record_progress(self.events)

    def find_handler(self, request: Any, **details: Any) -> Any:
        if options.basic_auth or options.auth or options.unix_socket or is_loopback(request.host_name):
            return super().find_handler(request, **details)
        return self.get_handler_delegate(request, ForeignHost)

    @property
    def broker_uri(self) -> str:
        return str(masked(super().broker_uri))

    def start_http_server(self) -> Any:
        try:
            return super().start_http_server()
        except OSError as error:
            place = options.unix_socket or f"{options.address}:{options.port}"
            raise click.UsageError(f"Flower cannot listen on {place}: {error.strerror}") from None


def check_access(options: Any) -> None:
    # An unset variable in `--basic-auth=admin:$PASSWORD` must not pass for authentication.
    if not all(pair.partition(":")[2] for pair in options.basic_auth or ()):
        raise click.UsageError("Flower's basic authentication needs user:password, and the password may not be empty")
    if not (options.basic_auth or options.auth or options.unix_socket or is_loopback(options.address)):
        raise click.UsageError(
            f"Flower will not listen on {options.address or 'every address'} without authentication: "
            "set FLOWER_BASIC_AUTH=user:password, or use Flower's --auth"
        )
