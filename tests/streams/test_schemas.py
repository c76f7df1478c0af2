import json

import jsonschema
import pytest

from ringfence_schemas.json import FOLDER, RECORDS, schema_of


@pytest.mark.parametrize("name", RECORDS)
def test_the_published_schema_is_that_of_the_record(name):
    published = json.loads((FOLDER / name).read_text())
    jsonschema.Draft202012Validator.check_schema(published)
    assert published == json.loads(schema_of(RECORDS[name])), "run python -m ringfence_schemas.json"
