-- Analysts read these. FINAL hides replayed rows that no merge has removed yet.

CREATE VIEW IF NOT EXISTS requests AS SELECT * FROM raw_requests FINAL;

CREATE VIEW IF NOT EXISTS leakage AS SELECT * FROM raw_readings FINAL;

CREATE VIEW IF NOT EXISTS pools AS SELECT * FROM raw_pools FINAL;

CREATE VIEW IF NOT EXISTS alerts AS SELECT * FROM raw_alerts FINAL;

CREATE VIEW IF NOT EXISTS actions AS SELECT * FROM raw_actions FINAL;

CREATE VIEW IF NOT EXISTS decisions AS
SELECT
    time, ts, account, revision, status, coalition, mode,
    toDateTime(toUInt32(least(expires_ts, 4294967295)), 'UTC') AS expires_at,
    has(budget_exhausted, 1) AS exhausted,
    budget_models, budget_plans, budget_equivalents, budget_precisions, budget_exhausted,
    evidence_kinds, evidence_summaries, evidence_strengths
FROM raw_decisions FINAL;

CREATE VIEW IF NOT EXISTS daily_usage AS
SELECT
    toDate(time) AS day, model, account,
    count() AS requests,
    sumIf(rows, outcome IN ('answered', 'observed')) AS answered_rows,
    countIf(outcome IN ('refused', 'too-large', 'unavailable')) AS refused_requests,
    sum(off_support) AS off_support_rows,
    sum(precision) AS spent_precision,
    max(noise) AS max_noise
FROM raw_requests FINAL
GROUP BY day, model, account;

-- One row for each spell in which an account's status and coalition stayed the same.
CREATE VIEW IF NOT EXISTS memberships AS
SELECT
    account,
    spell.3 AS status,
    spell.4 AS coalition,
    toDateTime(toUInt32(least(greatest(since_ts, 0), 4294967295)), 'UTC') AS since,
    toDateTime(toUInt32(least(greatest(until_ts, 0), 4294967295)), 'UTC') AS until,
    spell.2 AS since_ts,
    ended AS until_ts,
    ended = 4102444800 AS current
FROM (
    SELECT
        account,
        arrayFilter(
            (step, i) -> i = 1 OR step.3 != steps[i - 1].3 OR step.4 != steps[i - 1].4,
            steps, arrayEnumerate(steps)
        ) AS spells,
        arrayPushBack(arrayPopFront(arrayMap(step -> step.2, spells)), toFloat64(4102444800)) AS ends
    FROM (
        SELECT account, arraySort(groupArray((revision, ts, status, coalition))) AS steps
        FROM raw_decisions FINAL
        GROUP BY account
    )
)
ARRAY JOIN spells AS spell, ends AS ended;

CREATE VIEW IF NOT EXISTS coalitions AS
SELECT
    coalition,
    if(countIf(state = 'linked') > 0, 'linked', 'suspected') AS status,
    count() AS size,
    arraySort(groupArray(account)) AS members,
    min(joined) AS since
FROM (
    SELECT account, coalition, status AS state, since AS joined
    FROM memberships
    WHERE current = 1 AND coalition != ''
)
GROUP BY coalition;

CREATE VIEW IF NOT EXISTS evidence AS
SELECT
    coalition,
    kind,
    argMax(said, ts) AS summary,
    argMax(weight, ts) AS strength,
    min(time) AS first_seen,
    max(time) AS last_seen
FROM (
    SELECT time, ts, coalition, evidence_kinds, evidence_summaries, evidence_strengths
    FROM raw_decisions FINAL
    UNION ALL
    SELECT time, ts, coalition, evidence_kinds, evidence_summaries, evidence_strengths
    FROM raw_alerts FINAL
)
ARRAY JOIN evidence_kinds AS kind, evidence_summaries AS said, evidence_strengths AS weight
WHERE coalition != ''
GROUP BY coalition, kind;
