import subprocess
import sys

import numpy as np
import pytest

from benchmarks import datasets
from benchmarks.faithfulness.calibration import probes, strange_share
from ringfence.monitor.space import Space
from ringfence_schemas import codec
from ringfence_schemas.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def stored(space):
    return codec.pack("space", 1, space)


def locate(space, rows):
    return space.project(space.encode(space.prepare(rows)))


def asked(world):
    return probes(world.fresh, world.fresh, np.random.default_rng(1))


def test_fitting_is_repeatable_and_survives_storage(world):
    data = stored(world.space)
    assert data == stored(Space.fit(world.reference))
    assert len(data) < 1_000_000
    restored = codec.unpack("space", 1, data, Space)
    rows = world.fresh[:50]
    np.testing.assert_array_equal(locate(restored, rows), locate(world.space, rows))


@pytest.mark.parametrize("count", [0, 1, 7])
def test_shapes_and_types(world, count):
    coords = locate(world.space, world.fresh[:count])
    scores = world.space.strangeness(coords)
    assert (coords.shape, scores.shape) == ((count, world.space.width), (count,))
    assert coords.dtype == scores.dtype == np.float32


def test_unit_is_the_distance_between_unrelated_rows(world):
    points = locate(world.space, world.fresh)[:, :-1]
    typical = np.median(np.linalg.norm(points[1:] - points[:-1], axis=1))
    assert 0.7 < typical / world.space.unit < 1.2


@pytest.mark.parametrize(("size", "most"), [(300, 0.015), (2_000, 0.005)])
def test_honest_rows_are_almost_never_strange(world, size, most):
    space, rows = Space.fit(world.reference[:size]), asked(world)
    assert strange_share(space, rows["honest"]) < most
    assert strange_share(space, rows.get("shifted", rows["honest"])) < most


def test_narrow_callers_are_not_strange(images):
    for label in range(10):
        assert strange_share(images.space, images.fresh[images.labels == label]) < 0.02


def test_uniform_and_unit_probes_are_strange(world):
    rows = asked(world)
    for kind in {"uniform", "unit"} & rows.keys():
        assert strange_share(world.space, rows[kind]) > 0.9, kind


@pytest.mark.parametrize("name", ["images", "numbers"])
def test_a_few_hundred_rows_are_enough_to_tell_probes(name, request):
    world = request.getfixturevalue(name)
    space, rows = Space.fit(world.reference[:300]), asked(world)
    for kind in ("uniform", "synthetic", "unit"):
        assert strange_share(space, rows[kind]) > 0.9, kind


def test_foreign_and_augmented_images_are_strange_among_digits(images):
    digits = np.random.default_rng(0).permutation(datasets.mnist()[0])
    space = Space.fit(digits[:2_000])
    rows = probes(digits[2_000:], images.fresh, np.random.default_rng(0))
    assert strange_share(space, rows["foreign"]) > 0.7
    assert strange_share(space, rows["augmented"]) > 0.7


def test_values_between_a_flags_levels_are_strange():
    rng = np.random.default_rng(0)
    space = Space.fit(rng.integers(2, size=(500, 10)))
    assert strange_share(space, rng.random((200, 10))) > 0.95
    assert strange_share(space, np.arange(1_024)[:, None] >> np.arange(10) & 1) == 0


@pytest.mark.parametrize("name", ["images", "numbers"])
def test_a_robust_fit_leaves_attackers_out(name, request):
    world = request.getfixturevalue(name)
    uniform = asked(world)["uniform"]
    log = np.concatenate([world.reference, uniform[:250], world.fresh[:3].repeat(200, 0)])
    space = Space.fit(log, robust=True)
    assert strange_share(Space.fit(log), uniform[250:]) < 0.1
    assert strange_share(space, uniform[250:]) > 0.9
    assert strange_share(space, world.fresh) < 0.02


def test_large_images_are_folded(images):
    def enlarge(rows):
        return np.kron(rows.reshape(-1, 28, 28, 1), np.ones((1, 8, 8, 3), np.uint8))

    space, fresh = Space.fit(enlarge(images.reference[:200])), enlarge(images.fresh[:100])
    assert len(stored(space)) < 1_000_000
    assert strange_share(space, fresh) < 0.05
    assert strange_share(space, np.random.default_rng(0).integers(256, size=fresh[:9].shape)) == 1
    holed = fresh[:1].astype("f4")
    holed[0, 0, 0] = np.nan
    np.testing.assert_allclose(locate(space, holed), locate(space, fresh[:1]), atol=1e-2)


RNG = np.random.default_rng(0)
AWKWARD = {
    "identical": np.ones((50, 4)),
    "blank images": np.zeros((50, 5_000)),
    "one column": RNG.random(20),
    "an empty column": np.c_[RNG.random(50), np.full(50, np.nan)],
    "holes": np.where(RNG.random((60, 100)) < 0.3, np.nan, RNG.random((60, 100))),
    "huge and tiny": RNG.random((50, 2)) * [1e19, 1e-19],
    "tiny images": RNG.random((50, 100)) * 1e-30,
    "one outlier": np.r_[np.zeros((49, 3)), np.ones((1, 3))],
    "flags": RNG.random((50, 3)) < 0.5,
    "unique ids": np.array([[f"id{n}", f"x{n}"] for n in range(30)], object),
    "empty texts": np.array([""] * 30, object),
    "a list": RNG.random((30, 2)).tolist(),
}


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_references_fit(name, robust):
    space = Space.fit(AWKWARD[name], robust=robust)
    scores = space.strangeness(locate(space, AWKWARD[name]))
    assert np.isfinite(scores).all()
    assert np.median(scores) < 1
    if space.kind == "numeric":
        extreme = np.full((2, space.inputs), 1e20) * [[1], [-1]]
        assert np.isfinite(space.strangeness(locate(space, extreme))).all()


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        (np.ones((19, 3)), "at least 20 rows, found 19"),
        (np.ones((30, 0)), "no columns"),
        (np.full((30, 2), np.inf), "infinite"),
        ({"a": np.ones(30), "b": np.ones(29)}, "numbers of rows"),
        ([[1, 2], [1]] * 15, "equally long"),
    ],
)
def test_unusable_references_name_their_cause(reference, cause):
    with pytest.raises(InputError, match=cause):
        Space.fit(reference)


def test_nothing_heavy_is_imported():
    code = (
        "import sys, numpy, ringfence.monitor.monitor as m;"
        "m.Monitor(m.Space.fit(numpy.eye(30)));"
        "print({'scipy', 'sklearn', 'torch'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
