import weakref

import numpy as np

from ringfence_services.sidecar.repeats import SECONDS_KEPT, Repeats, repeat_of


def test_an_answer_is_repeated_until_it_expires_and_then_leaves_memory():
    repeats, key, scores = Repeats(), repeat_of("a", "m", b"digest"), np.ones(3)
    held = weakref.ref(scores)
    repeats.put(key, 0, {"scores": scores}, 0.01)
    assert repeats.get(key, SECONDS_KEPT - 1).outputs["scores"] is scores
    assert repeats.get(repeat_of("", "am", b"digest"), 0) is None
    assert repeats.get(key, SECONDS_KEPT) is None
    del scores
    repeats.put(b"another", SECONDS_KEPT, {}, 0.01)
    assert held() is None
