"""Writes to the control cluster with the caller's own credentials, for what Redis must not be able to ask."""

from collections.abc import Mapping
from functools import cached_property

from reconciler.cluster.api import Cluster
from reconciler.cluster.connection import Connection
from reconciler.cluster.errors import Forbidden, NotFound
from reconciler.config import Config
from reconciler.errors import AppNotFound, InputError
from reconciler.model.application import application_key


class Control:
    def __init__(self, config: Config) -> None:
        self._config = config

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster(Connection.control(), timeout=self._config.cluster_timeout)

    def annotate(self, app: str, annotations: Mapping[str, str | None]) -> None:
        key = application_key(app, self._config.namespace)
        try:
            self.cluster.patch(key, {"metadata": {"annotations": dict(annotations)}})
        except NotFound:
            raise AppNotFound(f"there is no Application {key.name} in namespace {key.namespace}") from None
        except Forbidden as error:
            raise InputError(f"this needs your own right to patch the Application: {error}") from None
