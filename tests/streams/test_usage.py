import pytest

from tests.support.cluster import ringfence


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("worker", "--kafka HOST:PORT"),
        ("worker --kafka kafka://127.0.0.1:1", "expected HOST:PORT"),
        ("worker --kafka 127.0.0.1:1 --kafka-user me", "go together"),
        ("worker --kafka 127.0.0.1:1 --kafka-ca-file missing.pem", "--kafka-ca-file"),
        ("publish --kafka 127.0.0.1:1", "either a LOG or --kserve"),
        ("publish /dev/null --kafka 127.0.0.1:1", "is not a file"),
        ("publish --kserve --kafka 127.0.0.1:1", "needs --reference"),
    ],
)
def test_bad_flags_are_named_before_anything_connects(command, message, tmp_path):
    done = ringfence(*command.split(), cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
