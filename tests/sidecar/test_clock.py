import asyncio
import time

from ringfence_schemas.policy import DAY, Policy
from ringfence_services.sidecar.home import Home
from ringfence_services.sidecar.uplink import Uplink


def test_a_step_of_the_system_clock_opens_no_new_period(tmp_path, monkeypatch):
    async def times():
        uplink = Uplink(Home(tmp_path), {}, shadow=False, replace=False, spool_bytes=2**20)
        found = [uplink.now()]
        for days in (400, -400):
            monkeypatch.setattr(time, "time", lambda days=days: found[0] + days * DAY)
            found.append(uplink.now())
        return found

    before, ahead, behind = asyncio.run(times())
    assert before <= ahead <= behind < before + Policy().period_days * DAY
