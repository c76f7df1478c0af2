from ringfence_schemas.json import FOLDER, RECORDS, schema_of

for name, record in RECORDS.items():
    (FOLDER / name).write_bytes(schema_of(record))
