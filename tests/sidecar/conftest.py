import pytest

from ringfence.profile import Profile
from ringfence_services.demo.model_server import model_server
from ringfence_services.launch import launch_sidecar
from tests.support.digits import digits


@pytest.fixture(scope="module")
def profile_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "digits.profile"
    path.write_bytes(Profile.fit(digits().reference).to_bytes())
    return path


@pytest.fixture(scope="module")
def upstream():
    with model_server(digits().model.predict_proba) as url:
        yield url


@pytest.fixture
def serve(tmp_path, upstream, profile_file):
    """Starts a sidecar; each one of a test uses the same data directory."""
    flags = "--upstream", upstream, "--model", "m", "--reference", profile_file
    return lambda *more: launch_sidecar(tmp_path / "data", *flags, *more)
