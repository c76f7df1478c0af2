"""Applies the numbered SQL files of `ringfence_schemas/migrations` that a database lacks."""

from importlib.resources import files

from ringfence_schemas.errors import InputError
from ringfence_services.history.engine import Engine


def migrate(engine: Engine) -> None:
    """Safe to interrupt, and to run from several workers at once."""
    folder = files("ringfence_schemas") / "migrations"
    scripts = {int(f.name[:4]): f for f in folder.iterdir() if f.name.endswith(".sql")}
    engine.create_database()
    engine.execute(
        "CREATE TABLE IF NOT EXISTS migrations (version UInt32) "
        "ENGINE = ReplacingMergeTree ORDER BY version" + engine.table_settings
    )
    applied = {version for (version,) in engine.execute("SELECT version FROM migrations").rows}
    if applied - scripts.keys():
        raise InputError(
            f"the history has schema version {max(applied)}, and this Ringfence knows only "
            f"{max(scripts)}: upgrade Ringfence"
        )
    for version in sorted(scripts.keys() - applied):
        for statement in scripts[version].read_text(encoding="utf-8").split(";\n"):
            if "CREATE TABLE" in statement:
                engine.execute(statement + engine.table_settings)
            elif statement.strip():
                engine.execute(statement)
        engine.insert("migrations", {"version": [version]})
