import asyncio

from ringfence.policy.mirror import Mirror
from ringfence_schemas.updates import Update
from ringfence_services.sidecar.home import SavedMirror


def test_updates_that_come_while_the_saved_ledger_is_rewritten_are_kept(tmp_path):
    path, mirror = tmp_path / "standings.log", Mirror("o", 1, {})
    saved = SavedMirror(path, mirror)

    def deliver(**fields):
        mirror.load(update := Update(revision=0, **fields))
        saved.append(update)

    async def scenario():
        deliver(exempt={"erased": True, "before": True})
        deliver(erased=["erased"])
        rewriting = asyncio.create_task(saved.sync())
        await asyncio.sleep(0)
        deliver(exempt={"meanwhile": True})
        await rewriting
        deliver(exempt={"after": True})

    asyncio.run(scenario())
    SavedMirror(path, restarted := Mirror("o", 2, {}))
    assert restarted.exempt == {"before", "meanwhile", "after"}
    assert b"erased" not in path.read_bytes()
    assert not saved.untidy
