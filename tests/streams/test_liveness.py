from ringfence_streams.supervision import Pulse, Report


def test_only_work_that_waits_and_does_not_move_is_a_stall():
    pulse = Pulse(0)
    reports = [
        (Report(1, 0, {"messages": 5}), 1),  # idle
        (Report(1, 9, {"messages": 6}), 2),  # behind, but moving
        (Report(1, 9, {"messages": 6}), 2),
        (Report(1, 12, {"messages": 6}), 2),
        (Report(1, None, {"messages": 6}), 5),  # Kafka is away: a restart would not help
    ]
    for now, (report, well_at) in enumerate(reports, 1):
        pulse.hear(report, now)
        assert pulse.well_at == well_at
    assert pulse.totals == {"messages": 6}
