-- Migrations run on ClickHouse 18.16 and on current releases, and may be run twice.
-- A replay inserts rows again under the same sorting key, and the engine keeps one of them.
-- `ts` is the exact event time, in seconds since the epoch.

CREATE TABLE IF NOT EXISTS raw_requests (
    time DateTime('UTC') DEFAULT toDateTime(toUInt32(least(greatest(ts, 0), 4294967295)), 'UTC'),
    ts Float64,
    id String,
    model String,
    account String,
    org String,
    outcome String,
    rows UInt64,
    off_support UInt64,
    noise Float64,
    precision Float64,
    budget String,
    used Float64,
    plan Float64,
    allowance Float64,
    spent Float64,
    shadow UInt8,
    compared UInt8,
    flips UInt64,
    offline UInt8,
    profile String,
    network UInt64,
    client UInt64,
    payment UInt64
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMMDD(time) ORDER BY (account, ts, id);

CREATE TABLE IF NOT EXISTS raw_readings (
    time DateTime('UTC') DEFAULT toDateTime(toUInt32(least(greatest(ts, 0), 4294967295)), 'UTC'),
    ts Float64,
    model String,
    scope String,
    name String,
    accounts UInt64,
    rows UInt64,
    knowledge Float64,
    equivalent Float64,
    precision Float64
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMMDD(time) ORDER BY (scope, name, model, ts);

CREATE TABLE IF NOT EXISTS raw_pools (
    time DateTime('UTC') DEFAULT toDateTime(toUInt32(least(greatest(ts, 0), 4294967295)), 'UTC'),
    ts Float64,
    model String,
    period Int64,
    pool String,
    debited Float64,
    remaining Float64
) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMMDD(time) ORDER BY (model, pool, period, ts);

CREATE TABLE IF NOT EXISTS raw_decisions (
    time DateTime('UTC') DEFAULT toDateTime(toUInt32(least(greatest(ts, 0), 4294967295)), 'UTC'),
    ts Float64,
    account String,
    revision UInt64,
    status String,
    coalition String,
    mode String,
    expires_ts Float64,
    budget_models Array(String),
    budget_plans Array(Float64),
    budget_equivalents Array(Float64),
    budget_precisions Array(Float64),
    budget_exhausted Array(UInt8),
    evidence_kinds Array(String),
    evidence_summaries Array(String),
    evidence_strengths Array(Float64)
) ENGINE = ReplacingMergeTree ORDER BY (account, revision);

CREATE TABLE IF NOT EXISTS raw_alerts (
    time DateTime('UTC') DEFAULT toDateTime(toUInt32(least(greatest(ts, 0), 4294967295)), 'UTC'),
    ts Float64,
    id String,
    kind String,
    subject String,
    summary String,
    model String,
    coalition String,
    related Array(String),
    size UInt64,
    accounts Array(String),
    family String,
    evidence_kinds Array(String),
    evidence_summaries Array(String),
    evidence_strengths Array(Float64)
) ENGINE = ReplacingMergeTree ORDER BY id;

CREATE TABLE IF NOT EXISTS raw_actions (
    time DateTime('UTC') DEFAULT toDateTime(toUInt32(least(greatest(ts, 0), 4294967295)), 'UTC'),
    ts Float64,
    id String,
    action String,
    accounts Array(String),
    size UInt64,
    model String,
    amount Float64,
    operator String,
    reason String
) ENGINE = ReplacingMergeTree ORDER BY id;

-- What keeps a replay from bringing an erased account back.
CREATE TABLE IF NOT EXISTS erasures (
    command String,
    digest String,
    until_ts Float64
) ENGINE = ReplacingMergeTree ORDER BY (command, digest);
