"""A real sidecar in front of a model server, as its callers and its operator see it."""

import argparse
import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ringfence.profile import Profile
from ringfence.report import CoalitionReport
from ringfence_schemas.errors import InputError
from ringfence_services.audit.endpoint import Endpoint
from ringfence_services.cli.admin_client import post
from ringfence_services.console.records import Records
from ringfence_services.launch import Sidecar, launch_sidecar

MODEL = "model"
ROUTE = f"/v2/models/{MODEL}/infer"
NO_POOLS = ("--off-support-pool", 1e9, "--service-pool", 1e9)


class Deployment:
    def __init__(self, sidecar: Sidecar, endpoint: Endpoint) -> None:
        self.url = endpoint.url
        self._sidecar, self._endpoint = sidecar, endpoint

    def ask(self, account: str, rows: np.ndarray) -> np.ndarray | None:
        """An oracle. Only a budget may refuse: a fault must not pass for a defence."""
        answers = self._endpoint.infer(account, rows)
        if self._endpoint.statuses.keys() - {200, 413, 429}:
            raise InputError(f"the sidecar answered {self._endpoint.complaint}")
        return answers

    def keep_apart(self, accounts: Sequence[str]) -> None:
        """With `NO_POOLS`, this leaves each account its own budget and nothing more."""
        self._admin("/api/commands", {"action": "unlink", "accounts": accounts})

    def sql(self, query: str, params: Mapping[str, Any] | None = None) -> tuple[Any, Any]:
        answer = self._admin("/api/sql", {"query": query, "params": params or {}})
        return answer["columns"], answer["rows"]

    def coalitions(self) -> list[CoalitionReport]:
        """Those that share a budget, from the history."""

        async def sql(query: str, params: Mapping[str, Any]) -> tuple[Any, Any]:
            return self.sql(query, params)

        async def read() -> list[CoalitionReport]:
            records = Records(sql)
            return await records.details(await records.summaries())

        return [found for found in asyncio.run(read()) if found.status == "linked"]

    def _admin(self, route: str, body: dict[str, Any]) -> Any:
        address = argparse.Namespace(admin_url=self._sidecar.admin_url, token=self._sidecar.token)
        return post(address, route, body)


@contextmanager
def deploy(upstream: str, profile: Profile, *flags: object) -> Iterator[Deployment]:
    """Run `ringfence serve` on an empty ledger, and remove its files afterwards."""
    with TemporaryDirectory(prefix="ringfence-") as folder:
        reference = Path(folder, "profile")
        reference.write_bytes(profile.to_bytes())
        model = ("--upstream", upstream, "--model", MODEL, "--reference", reference)
        with (
            launch_sidecar(Path(folder, "data"), *model, *flags) as sidecar,
            closing(Endpoint(sidecar.url + ROUTE)) as endpoint,
        ):
            yield Deployment(sidecar, endpoint)
